"""Whether a job's threads were kept from their cores for long enough to change its result."""

import statistics

from runner.results import noise
from runner.results.stats.samples import LoadRun, Round, Samples
from runner.schema.metric import Metric

CORE_WAIT_SHARE = Metric("core_wait_share", "Share of the time spent waiting for a core", "", "lower")


def is_disturbed(item: Round | LoadRun) -> bool:
    return (item.wait_share or 0) > noise.MOST_WAIT


def is_stolen(item: Round) -> bool:
    return (item.steal_share or 0) > noise.MOST_WAIT


def has_disturbed_rounds(samples: Samples) -> bool:
    """Of the rounds that were kept. A turn counts if either of its rounds was disturbed."""
    if samples.load:
        return statistics.fmean(is_disturbed(run) for run in samples.load if run.reported) > noise.TRIMMED_TURNS
    turns = zip(samples.job, samples.baseline or samples.job, strict=True)
    return statistics.fmean(any(map(is_disturbed, turn)) for turn in turns) > noise.TRIMMED_TURNS


def mean_wait_share(samples: Samples) -> float | None:
    timed: list[Round | LoadRun] = list(samples.load) if samples.load else [*samples.job, *samples.baseline]
    shares = [item.wait_share for item in timed if item.wait_share is not None]
    return statistics.fmean(shares) if shares else None
