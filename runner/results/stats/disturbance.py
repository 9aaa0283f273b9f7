"""Whether a job's threads were kept from their cores for long enough to change its result."""

import statistics

from runner.results.stats.samples import LoadRun, Round, Samples
from runner.schema.metric import Metric

CORE_WAIT_SHARE = Metric("core_wait_share", "Share of the time spent waiting for a core", "", "lower")

# An idle browser costs a thread a few percent of its time, and one busy process a third or more.
_MOST_WAIT = 0.15
# The speed-up leaves out this share of the turns at each end, so it is not moved by fewer.
_MOST_ROUNDS = 0.2


def is_disturbed(item: Round | LoadRun) -> bool:
    return (item.wait_share or 0) > _MOST_WAIT


def is_stolen(item: Round) -> bool:
    return (item.steal_share or 0) > _MOST_WAIT


def has_disturbed_rounds(samples: Samples) -> bool:
    """Of the rounds that were kept. A turn counts if either of its rounds was disturbed."""
    if samples.load:
        return statistics.fmean(is_disturbed(run) for run in samples.load if run.reported) > _MOST_ROUNDS
    turns = zip(samples.job, samples.baseline or samples.job, strict=True)
    return statistics.fmean(any(map(is_disturbed, turn)) for turn in turns) > _MOST_ROUNDS


def mean_wait_share(samples: Samples) -> float | None:
    timed: list[Round | LoadRun] = list(samples.load) if samples.load else [*samples.job, *samples.baseline]
    shares = [item.wait_share for item in timed if item.wait_share is not None]
    return statistics.fmean(shares) if shares else None
