"""The speed-up and its 95% interval, from the ratios of rounds that ran back to back. docs/method.md explains it."""

import math
import statistics

import numpy as np

from runner.results import noise
from runner.results.stats.estimate import Z_95, Estimate
from runner.results.stats.latency import model_seconds
from runner.results.stats.samples import Round, Samples
from runner.schema.metric import Metric

SPEEDUP = Metric("speedup", "Speed-up", "×", "higher")
SPEEDUP_LOW = Metric("speedup_low", "Speed-up, at least", "×", "higher")
SPEEDUP_HIGH = Metric("speedup_high", "Speed-up, at most", "×", "higher")
BASELINE_LATENCY_P50 = Metric("baseline_latency_p50_ms", "Baseline latency p50", "ms")
# No job computes this. It is declared so that stored results keep their column.
YARDSTICK = Metric("yardstick_ms", "Yardstick", "ms")

_RUNS = 5


def speedup_metrics(samples: Samples) -> dict[str, float]:
    speedup = estimate_speedup(samples)
    return {SPEEDUP.name: speedup.value, SPEEDUP_LOW.name: speedup.low, SPEEDUP_HIGH.name: speedup.high}


def baseline_metrics(samples: Samples) -> dict[str, float]:
    """Empty for a job that was timed alone."""
    seconds = samples.load_baseline_s or model_seconds(samples.baseline)
    return {BASELINE_LATENCY_P50.name: statistics.median(seconds) * 1e3} if seconds else {}


def log_ratios(samples: Samples) -> np.ndarray:
    return np.log([_ratio(job, baseline) for job, baseline in zip(samples.job, samples.baseline, strict=True)])


def _ratio(job: Round, baseline: Round) -> float:
    if job.batches:
        # Batches differ in size. Both sides start at the same one, so the calls that both made are like for like.
        return statistics.median(theirs / ours for ours, theirs in zip(job.seconds, baseline.seconds, strict=False))
    return statistics.median(baseline.seconds) / statistics.median(job.seconds)


def estimate_speedup(samples: Samples) -> Estimate:
    """The interval covers a repeat of the whole job. Needs at least two rounds a side."""
    seen = noise_interval(samples)
    pairs = np.array([item.pair for item in samples.job])
    count = len(set(pairs))
    known = Z_95 * noise.PROCESS_SPREAD / math.sqrt(count)
    # Enough pairs show their own spread, unless they agree by luck.
    margin = max(seen.margin, known) if count >= noise.MIN_PAIRS else math.hypot(seen.margin, known)
    # The order of loading cancels out only as far as each side was first in half of the turns.
    imbalance = abs(float(np.where(pairs % 2, 1, -1).mean()))
    return Estimate.around(seen.value, margin + noise.LOAD_ORDER * imbalance)


def noise_interval(samples: Samples) -> Estimate:
    """From the spread of these samples alone."""
    ratios = log_ratios(samples)
    ordered = np.sort(ratios)
    cut = int(noise.TRIMMED_TURNS * len(ratios))
    kept = ordered[cut : len(ratios) - cut]
    # What each round adds to a trimmed mean: its winsorised value, scaled up by the share that was trimmed.
    influence = np.clip(ratios, kept[0], kept[-1]) * len(ratios) / len(kept)
    pairs = np.array([item.pair for item in samples.job])
    runs = np.arange(len(ratios)) * _RUNS // len(ratios)
    # A few groups can agree by luck, and stopping at the first narrow interval would pick out such luck.
    groupings = (pairs if len(set(pairs)) >= noise.MIN_PAIRS else runs, np.arange(len(ratios)))
    return Estimate.around(math.exp(kept.mean()), max(_margin(influence, groups, len(kept)) for groups in groupings))


def _margin(influence: np.ndarray, groups: np.ndarray, kept: int) -> float:
    """Half of Student's interval for the mean, where rounds within a group may depend on one another."""
    from scipy.special import stdtrit

    labels = np.unique(groups, return_inverse=True)[1]
    totals = np.bincount(labels, influence - influence.mean())
    count = len(totals)
    error = math.sqrt(count / (count - 1) * float((totals**2).sum())) / len(influence)
    # Trimming takes single rounds in some groups and nearly all of others, so it costs half its share of the groups.
    freedom = min(count * (1 + kept / len(influence)) / 2, kept) - 1
    return float(stdtrit(freedom, 0.975)) * error
