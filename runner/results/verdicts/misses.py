"""Which limits on time, memory and cost a row misses."""

from collections.abc import Iterator, Sequence

from runner.results import noise
from runner.results.capacity import Capacity
from runner.results.limits import Limit, Limits, Miss
from runner.results.row import Row
from runner.results.stats.estimate import exceeds, wilson
from runner.results.verdicts.sizing import Sizing

_CALLS_FOR_A_P95 = 40


def misses_on_resources(row: Row, limits: Limits, sizing: Sizing | None = None) -> list[Miss]:
    misses = []
    if sizing and limits.minimise and sizing.price_per_hour is None:
        misses.append(Miss(Limit.COST, None, 0))
    misses += _without_capacity(sizing.capacity) if sizing else _on_time(row, limits)
    misses += _above(Limit.MEMORY, row.memory_mib, limits.max_memory_mib)
    return misses


def sure_misses_on_resources(row: Row, seconds: Sequence[float], limits: Limits) -> Iterator[Miss]:
    """The limits on time and memory that a few rounds rule out. Closer ones are judged on the winner's full job."""
    for miss in _on_time(row, limits):
        if miss.value is None:
            yield miss
        elif miss.value > (1 + noise.FEW_ROUNDS) * miss.allowed:
            over = sum(call * 1e3 > miss.allowed for call in seconds)
            often = over >= min(3, len(seconds)) and wilson(over / len(seconds), len(seconds)).low > 0.05
            if miss.limit != Limit.P95 or often or len(seconds) >= _CALLS_FOR_A_P95:
                yield miss
    yield from _above(Limit.MEMORY, row.memory_mib, limits.max_memory_mib)


def _on_time(row: Row, limits: Limits) -> Iterator[Miss]:
    yield from _above(Limit.P95, row.p95_ms, limits.max_p95_ms)
    # Only a generation has tokens to time, and one command may cover other models too.
    if row.generates:
        percentile = "p95" if row.is_load else "p50"
        yield from _above(Limit.TTFT, row.ttft_ms, limits.max_ttft_ms)
        yield from _above(Limit.TPOT, row[f"tpot_{percentile}_ms"], limits.max_tpot_ms)


def _without_capacity(capacity: Capacity) -> list[Miss]:
    """A capacity is within the limits on time, so only a row that has none misses them."""
    if capacity.promised:
        return []
    # It may meet them now, and miss them once the machine runs more slowly.
    slower = 1 + noise.DRIFT if capacity.estimate.value else 1
    limits = capacity.limits
    allowed = {Limit.P95: limits.response_ms, Limit.TTFT: limits.ttft_ms, Limit.TPOT: limits.tpot_ms}
    misses = [
        Miss(limit, slower * idle_ms, most, when_idle=True)
        for (limit, most), idle_ms in zip(allowed.items(), capacity.idle_ms, strict=False)
        if idle_ms and most and exceeds(slower * idle_ms, most)
    ]
    return misses or [Miss(Limit.P95, None, limits.response_ms or 0, when_idle=True)]


def _above(limit: Limit, value: float | None, allowed: float | None) -> Iterator[Miss]:
    if allowed is not None and (value is None or exceeds(value, allowed)):
        yield Miss(limit, value, allowed)
