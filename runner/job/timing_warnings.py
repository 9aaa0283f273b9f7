"""Warnings that follow from the samples and from what the machine did meanwhile."""

from collections.abc import Iterator

import numpy as np

from runner.results.metrics import METRICS, is_rough
from runner.results.report import Metrics
from runner.results.stats.estimate import Estimate
from runner.results.stats.samples import Round, all_seconds, usual_seconds
from runner.results.stats.tokens import ONE_TOKEN_CALL, TTFT_SOURCE
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.groups import ScenarioOptions

_MIN_CALLS = 15
_DRIFT = 0.1
_COLD = 0.2
_TAKEN = 0.05
_EXACT_ENOUGH = 0.1


def few_samples(metrics: Metrics) -> Iterator[JobWarning]:
    """Limits are set on the p95. A p99 that is rough on its own is only marked with ~ where it is shown."""
    rough = [metric for metric in METRICS.values() if is_rough(metric.name, metrics)]
    if any("p99" not in metric.name for metric in rough):
        names = ", ".join(metric.label.split()[-1] for metric in rough)
        needs = ", ".join(str(metric.min_samples) for metric in rough)
        yield JobWarning(
            WarningKind.FEW_SAMPLES, f"Too few calls for {names}.", f"Raise scenario.iterations to {needs}."
        )


def derived_first_token(metrics: Metrics) -> Iterator[JobWarning]:
    if metrics.get(TTFT_SOURCE.name) == ONE_TOKEN_CALL:
        yield JobWarning(
            WarningKind.DERIVED_TTFT,
            "The compiled loop hides single tokens, so TTFT is the time of a one-token call, and there is no ITL.",
            "Compare TPOT instead.",
        )


def unsteady(rounds: list[Round]) -> Iterator[JobWarning]:
    if any(item.batches for item in rounds):
        rounds = _relative_to_their_batch(rounds)
    seconds = np.array(all_seconds(rounds))
    if len(seconds) < _MIN_CALLS:
        return
    # A warm-up that was too short shows at the start of every process.
    processes = [all_seconds([item for item in rounds if item.pair == pair]) for pair in {item.pair for item in rounds}]
    early = np.concatenate([calls[: max(1, len(calls) // 5)] for calls in processes])
    later = np.concatenate([calls[len(calls) // 2 :] for calls in processes])
    if (change := _shift(later, early)) > _COLD:
        yield JobWarning(
            WarningKind.WARM_UP,
            f"The first timed calls were {change:.0%} slower than the rest.",
            "Raise scenario.warmup_runs.",
        )
        return
    third = len(seconds) // 3
    if abs(change := _shift(seconds[:third], seconds[-third:])) > _DRIFT:
        yield JobWarning(
            WarningKind.DRIFT,
            f"Latency {'rose' if change > 0 else 'fell'} by {abs(change):.0%} while it was measured.",
            "Trust the paired speed-up over the latency, or measure on a quieter machine.",
        )


def _relative_to_their_batch(rounds: list[Round]) -> list[Round]:
    usual = usual_seconds(rounds)
    return [
        Round([seconds / usual[batch] for seconds, batch in zip(item.seconds, item.batches, strict=True)], item.pair)
        for item in rounds
    ]


def _shift(before: np.ndarray, after: np.ndarray) -> float:
    """The change of the median; 0 while the middle halves overlap."""
    low, middle, high = np.percentile(before, (25, 50, 75))
    new_low, new_middle, new_high = np.percentile(after, (25, 50, 75))
    return float(new_middle / middle - 1) if new_low > high or new_high < low else 0.0


def wide_interval(speedup: Estimate, target: float) -> Iterator[JobWarning]:
    """The default target only says when to stop early. Short of it, a clear and fairly exact result is enough."""
    is_enough = target == ScenarioOptions.target_error and speedup.error <= _EXACT_ENOUGH
    if speedup.error > target and not (is_enough and speedup.direction):
        yield JobWarning(
            WarningKind.WIDE_INTERVAL,
            f"The speed-up is known to ±{speedup.error:.1%}, short of the ±{target:.1%} asked for.",
            "Raise scenario.max_duration, or measure on a quieter machine.",
        )


def slowed_machine(shares: dict[str, float]) -> Iterator[JobWarning]:
    if shares["steal"] > _TAKEN:
        yield JobWarning(
            WarningKind.STEAL,
            f"The hypervisor gave {shares['steal']:.0%} of our CPU time to other virtual machines.",
            "Trust the paired speed-up over the latency, or use dedicated cores.",
        )
    if shares["throttled"] > _TAKEN:
        yield JobWarning(
            WarningKind.THROTTLED,
            "The CPU quota paused the job while it was timed.",
            "Lower hardware.threads, or raise the quota.",
        )
    if shares["thermal_events"]:
        yield JobWarning(
            WarningKind.THROTTLED,
            "The processor slowed itself down to cool.",
            "Cool it better, or lower hardware.threads.",
        )
