"""The timed loop. Nothing but the call runs between its two readings of the clock."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

Clock = Callable[[], float]

# The longest round, unless one call is longer.
ROUND_S = 0.15
# Calls are up to 2% slower for about this long after a pause, while the thread pool wakes and the caches refill.
LEAD_IN_S = 0.025


@dataclass(frozen=True)
class RoundPlan:
    """A round ends when it has both `calls` and `seconds`, or at ROUND_S; it always has one call."""

    calls: int
    seconds: float
    # Where a job has several batches, the round starts at this one and goes round.
    first: int = 0
    # Ranks wait for each other, so each must make the same number of calls, however long they take.
    exact: bool = False
    # The untimed calls before an exact round. Any other round leads in for LEAD_IN_S.
    lead_in_calls: int = 0


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_calls(
    next_call: Callable[[], Callable[[], object]], done: Callable[[float], object], plan: RoundPlan, clock: Clock
) -> list[float]:
    """`next_call` and `done` run off the clock; `done` gets the reading at the call's start."""
    samples: list[float] = []
    opened = clock()
    latest_end = math.inf if plan.exact else opened + ROUND_S
    earliest_end, calls = opened + plan.seconds, plan.calls
    while True:
        call = next_call()
        start = clock()
        call()
        end = clock()
        samples.append(end - start)
        done(start)
        if end >= latest_end or (end >= earliest_end and len(samples) >= calls):
            return samples
