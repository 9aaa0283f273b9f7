"""Simulates a queue from measured call times, which shows in a moment what a run at any rate would give."""

import bisect
import functools
import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from runner.results.stats.samples import LoadRun
from runner.results.stats.traffic import (
    WITHIN,
    Times,
    arrival_times,
    column,
    completed_per_second,
    joined,
    percentile,
    times_of,
)
from runner.schema.load import ResponseLimits

# At each of several rates: the rate, and the p95 of response time, TTFT and TPOT in milliseconds.
Curve = list[list[float | None]]
# The rates that are simulated, as shares of the highest throughput.
_SHARES = (0.005, 0.02, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.68, 0.75, 0.81, 0.86, 0.9, 0.94, 0.97, 0.99)


@dataclass(frozen=True)
class Service(ABC):
    """A model of whatever answers requests."""

    # Each call's time as a share of the usual one. They keep their order, since slow calls come in stretches.
    sizes: np.ndarray
    # The share of a lone request's time that passes before its first token, and its tokens. NaN without tokens.
    first_share: float
    new_tokens: float
    # The usual seconds of a call, by how many requests it has. The first entry is for one.
    usual_s: np.ndarray

    @property
    @abstractmethod
    def most_per_second(self) -> float: ...

    @abstractmethod
    def answer(self, due: np.ndarray) -> Times: ...

    @abstractmethod
    def fitted(self, runs: Sequence[LoadRun], limits: ResponseLimits) -> Self:
        """Corrected by what real arrivals have shown."""

    @property
    def simulated_requests(self) -> int:
        return 20_000

    def slower(self, factor: float) -> Self:
        return replace(self, usual_s=self.usual_s * factor)

    def at(self, rate: float, pattern: str) -> Times:
        return self.answer(_one_a_second(pattern, self.simulated_requests) / rate)

    def capacity(self, limits: ResponseLimits, pattern: str) -> float:
        """From the top down, since a request that waits for its batch may miss a limit at low rates only."""
        missed = None
        for rate in (share * self.most_per_second for share in _SHARES[::-2]):
            if self.at(rate, pattern).meet(limits):
                return self._bisect(rate, missed, limits, pattern) if missed else rate
            missed = rate
        return 0.0

    def _bisect(self, met: float, missed: float, limits: ResponseLimits, pattern: str) -> float:
        """The highest rate that meets the limits, between one that does and one that does not."""
        for _ in range(5):
            middle = (met + missed) / 2
            if self.at(middle, pattern).meet(limits):
                met = middle
            else:
                missed = middle
        return met

    def curve(self, pattern: str) -> Curve:
        points: Curve = []
        for rate in (share * self.most_per_second for share in _SHARES):
            times = self.at(rate, pattern)
            p95 = [percentile(seconds, WITHIN) * 1e3 for seconds in (times.response, times.ttft, times.tpot)]
            points.append([float(f"{value:.5g}") if math.isfinite(value) else None for value in (rate, *p95)])
        return points

    def _times(self, due: np.ndarray, first: np.ndarray, end: np.ndarray) -> Times:
        return Times(end - due, first - due, (end - first) / (self.new_tokens - 1 or math.nan))


@dataclass(frozen=True)
class Replicas(Service):
    """Copies with one queue. Each takes a batch of what has arrived, and works on nothing else until it has ended."""

    count: int = 1
    max_wait_s: float = 0.0

    @classmethod
    def measured(cls, runs: Sequence[LoadRun], count: int, max_batch_size: int, max_wait_s: float) -> Self:
        batches, seconds = _calls(runs)
        seen = np.unique(batches)
        usual_s = np.interp(np.arange(max_batch_size) + 1, seen, [seconds[batches == size].mean() for size in seen])
        return cls(seconds / usual_s[batches - 1], *_tokens(runs), usual_s, count, max_wait_s)

    @property
    def most_per_second(self) -> float:
        return self.count * len(self.usual_s) / float(self.usual_s[-1] * self.sizes.mean())

    @property
    def simulated_requests(self) -> int:
        return 100_000 if self._is_simple else 20_000

    @property
    def _is_simple(self) -> bool:
        return self.count == len(self.usual_s) == 1

    def answer(self, due: np.ndarray) -> Times:
        sizes = np.resize(self.sizes, len(due))
        if self._is_simple:  # Lindley's recursion, without a loop.
            seconds = sizes * self.usual_s[0]
            work_before = np.cumsum(seconds) - seconds
            start = work_before + np.maximum.accumulate(due - work_before)
        else:
            start, seconds = self._in_batches(due.tolist(), sizes.tolist())
        return self._times(due, start + seconds * self.first_share, start + seconds)

    def fitted(self, runs: Sequence[LoadRun], limits: ResponseLimits) -> Self:
        batches, seconds = _calls(runs)
        if not len(seconds):
            return self
        return replace(self, sizes=seconds / self.usual_s[batches - 1], first_share=_tokens(runs)[0])

    def _in_batches(self, due: list[float], sizes: list[float]) -> tuple[np.ndarray, np.ndarray]:
        """When each request's call starts, and how long it takes."""
        usual_s, most = self.usual_s.tolist(), len(self.usual_s)
        # When each replica is free, as a heap, and the first request that has not been taken.
        free, head = [0.0] * self.count, 0
        calls: list[tuple[float, float, int]] = []
        while head < len(due):
            full = due[head + most - 1] if head + most <= len(due) else math.inf
            start = max(free[0], min(due[head] + self.max_wait_s, full))
            taken = bisect.bisect_right(due, start, head + 1, min(head + most, len(due))) - head
            seconds = usual_s[taken - 1] * sizes[len(calls)]
            calls.append((start, seconds, taken))
            heapq.heapreplace(free, start + seconds)
            head += taken
        starts, durations, counts = np.array(calls).T
        return np.repeat(starts, counts.astype(int)), np.repeat(durations, counts.astype(int))


@dataclass(frozen=True)
class Engine(Service):
    """Works on several requests at once, and each then advances more slowly. Others wait for a free slot."""

    @classmethod
    def measured(cls, levels: Sequence[LoadRun]) -> Self:
        """From closed loops of rising concurrency, of which the first has one client."""
        clients, rates = [run.concurrency or 1 for run in levels], [completed_per_second([run]) for run in levels]
        # Requests that have begun to stream hold a slot. Without tokens, only the throughput tells.
        useful = next(count for count, rate in zip(clients, rates, strict=True) if rate >= 0.9 * max(rates))
        active = np.arange(max(map(_most_streaming, levels)) or useful) + 1
        alone = _calls(levels[:1])[1]
        return cls(alone / alone.mean(), *_tokens(levels[:1]), active / np.interp(active, clients, rates))

    @property
    def most_per_second(self) -> float:
        return len(self.usual_s) / float(self.usual_s[-1])

    def answer(self, due: np.ndarray) -> Times:
        arrivals = due.tolist()
        sizes = np.resize(self.sizes, len(due)).tolist()
        # The seconds that a usual request takes, by how many are active.
        pace = [0, *self.usual_s.tolist()]
        first, end = [0.0] * len(due), [0.0] * len(due)
        # All active requests advance alike, so one measure of progress serves them all.
        active: list[tuple[float, int]] = []
        now, progress, head = 0.0, 0.0, 0
        while active or head < len(due):
            ends = now + (active[0][0] - progress) * pace[len(active)] if active else math.inf
            enters = max(arrivals[head], now) if head < len(due) and len(active) < len(self.usual_s) else math.inf
            if ends < enters:
                now = ends
                progress, index = heapq.heappop(active)
                end[index] = now
                continue
            if active:
                progress += (enters - now) / pace[len(active)]
            heapq.heappush(active, (progress + sizes[head], head))
            now = enters
            first[head] = enters + self.first_share * sizes[head] * pace[len(active)]
            head += 1
        return self._times(due, np.minimum(first, end), np.array(end))

    def fitted(self, runs: Sequence[LoadRun], limits: ResponseLimits) -> Self:
        """Slowed until the very same arrivals come as close to the limits as they really did."""
        shares = times_of(runs).share_of_limit(limits)
        ended = np.isfinite(shares)
        if not ended.any():
            return self
        seen = percentile(shares[ended], WITHIN)
        arrivals = [np.array(run.due_s) for run in runs]
        low, high = 1 / 8, 8.0
        for _ in range(10):
            middle = math.sqrt(low * high)
            simulated = joined([self.slower(middle).answer(due) for due in arrivals])
            if percentile(simulated.share_of_limit(limits)[ended], WITHIN) < seen:
                low = middle
            else:
                high = middle
        return self.slower(math.sqrt(low * high))


@functools.cache
def _one_a_second(pattern: str, count: int) -> np.ndarray:
    return arrival_times(pattern, 1, count, 0)


def _calls(runs: Sequence[LoadRun]) -> tuple[np.ndarray, np.ndarray]:
    """The batch size and the seconds of each call that ended. A late start holds up the queue too, so it counts."""
    start, end, lag, batches = (column(runs, name) for name in ("start_s", "end_s", "lag_s", "batch_size"))
    kept = ~np.isnan(end) & (np.diff(start, prepend=np.nan) != 0)
    return batches[kept].astype(int), (end - start + lag)[kept]


def _tokens(runs: Sequence[LoadRun]) -> tuple[float, float]:
    start, first, end, tokens = (column(runs, name) for name in ("start_s", "first_token_s", "end_s", "new_tokens"))
    if not (seen := ~np.isnan(first + end)).any():
        return math.nan, math.nan
    return float((first - start)[seen].sum() / (end - start)[seen].sum()), float(tokens[seen].mean())


def _most_streaming(run: LoadRun) -> int:
    first, end = column([run], "first_token_s"), column([run], "end_s")
    first, end = np.sort(first[end > first]), np.sort(end[end > first])
    return int((np.arange(len(first)) + 1 - np.searchsorted(end, first, "right")).max(initial=0))
