"""Every timed call, in seconds, round by round."""

import itertools
import statistics
from dataclasses import dataclass, field

from runner.codec import JsonObject


@dataclass
class Round:
    seconds: list[float]
    # Which pair of processes ran it.
    pair: int = 0
    cpu_s: float = 0.0
    joules: float | None = None
    # For each call: which batch it took, where there are several, and what the scenario noted of it.
    batches: list[int] = field(default_factory=list)
    notes: list[JsonObject] = field(default_factory=list)
    # Each rank's own round, where there are several. The fields above are then those of each call's slowest rank.
    ranks: list["Round"] = field(default_factory=list)
    # The shares of the round that other processes and the hypervisor took: see `CoreUse`.
    wait_share: float | None = None
    steal_share: float | None = None


def together(rounds: list[Round]) -> Round:
    """The round of a job, from those of its ranks."""
    if len(rounds) == 1:
        return rounds[0]
    slowest = [max(rounds, key=lambda item: item.seconds[call]) for call in range(len(rounds[0].seconds))]
    readings = [item.joules for item in rounds if item.joules is not None]
    return Round(
        [item.seconds[call] for call, item in enumerate(slowest)],
        cpu_s=sum(item.cpu_s for item in rounds),
        joules=sum(readings) if readings else None,
        batches=rounds[0].batches,
        notes=[item.notes[call] for call, item in enumerate(slowest) if item.notes],
        ranks=rounds,
        wait_share=max((item.wait_share for item in rounds if item.wait_share is not None), default=None),
        steal_share=max((item.steal_share for item in rounds if item.steal_share is not None), default=None),
    )


@dataclass
class LoadRun:
    """Requests under load. Each list has an entry for each request, with times in seconds from the run's start."""

    due_s: list[float]
    # None for a request that never began, has no tokens, or failed.
    start_s: list[float | None]
    first_token_s: list[float | None]
    end_s: list[float | None]
    # How long after its batch was ready, and a replica free, the work began.
    lag_s: list[float | None]
    new_tokens: list[int | None]
    batch_size: list[int | None]
    example: list[int | None]
    replica: list[int | None]
    # For how long requests arrived.
    seconds: float = 0.0
    # One of these is set, unless the times came from a file.
    rate: float | None = None
    concurrency: int | None = None
    # Whether it was stopped because its queue kept growing.
    overloaded: bool = False
    # How many requests ended in an error, and the first such error.
    errors: int = 0
    error: str | None = None
    wait_share: float | None = None
    # Whether the job's figures come from it. The others calibrate the simulation, or search.
    reported: bool = False


@dataclass
class Samples:
    """In a paired job, `job[i]` and `baseline[i]` ran back to back: the job first when i is even.

    The job loaded first in the pairs with an even number.
    """

    job: list[Round] = field(default_factory=list)
    baseline: list[Round] = field(default_factory=list)
    # The job's resident memory before loading and at its peak, for the process that grew most.
    level_bytes: int = 0
    peak_bytes: int = 0
    # How many rounds or turns were disturbed, and were timed again in place of being kept.
    repeated_rounds: int = 0
    # For scenario=load: its runs, and the times of the baseline's first example between them.
    load: list[LoadRun] = field(default_factory=list)
    load_baseline_s: list[float] = field(default_factory=list)


def all_seconds(rounds: list[Round]) -> list[float]:
    return [seconds for item in rounds for seconds in item.seconds]


def noted_calls(rounds: list[Round]) -> list[tuple[float, JsonObject]]:
    return [call for item in rounds if item.notes for call in zip(item.seconds, item.notes, strict=True)]


def usual_seconds(rounds: list[Round]) -> dict[int, float]:
    """The median time of each batch."""
    times: dict[int, list[float]] = {}
    for item in rounds:
        for seconds, batch in zip(item.seconds, item.batches or itertools.repeat(0), strict=False):
            times.setdefault(batch, []).append(seconds)
    return {batch: statistics.median(seconds) for batch, seconds in times.items()}
