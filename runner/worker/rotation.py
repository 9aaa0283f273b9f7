"""A job's calls, one for each of its batches, which are timed in turn."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from runner.backends.base import Call
from runner.machine.clock import Clock, RoundPlan, time_calls


class Rotation:
    def __init__(self, calls: Sequence[Call], clock: Clock = time.perf_counter) -> None:
        self.calls = calls
        self._clock = clock
        self._first = 0
        self._batches: list[int] = []
        self._notes: list[dict[str, Any]] = []

    def time(self, plan: RoundPlan) -> list[float]:
        self._first, self._batches, self._notes = plan.first, [], []
        return time_calls(self._next, self._done, plan, self._clock)

    def details(self) -> dict[str, Any]:
        """The batches and notes of the last round. This may make further calls, so it comes after any counters."""
        for batch, note in zip(self._batches, self._notes, strict=False):
            if later := self.calls[batch].later:
                note |= later()
        return {"batches": self._batches if len(self.calls) > 1 else [], "notes": self._notes}

    def _next(self) -> Callable[[], object]:
        self._batches.append((self._first + len(self._batches)) % len(self.calls))
        call = self.calls[self._batches[-1]]
        if call.before:
            call.before()
        return call.run

    def _done(self, start: float) -> None:
        if after := self.calls[self._batches[-1]].after:
            self._notes.append(after(start))
