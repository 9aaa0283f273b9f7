"""A job's calls, one for each of its batches, which are timed in turn."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.backends.base import Call
from runner.machine.clock import Clock, RoundPlan, time_calls
from runner.results.stats.samples import Round


class Rotation:
    def __init__(self, calls: Sequence[Call], clock: Clock = time.perf_counter) -> None:
        self.calls = calls
        self._clock = clock
        self._first = 0
        self._round = Round([])

    def time(self, plan: RoundPlan) -> list[float]:
        self._first, self._round = plan.first, Round([])
        self._round.seconds = time_calls(self._next, self._done, plan, self._clock)
        return self._round.seconds

    def last_round(self) -> Round:
        """Completing its notes may take further calls, so read any counters first."""
        for batch, note in zip(self._round.batches, self._round.notes, strict=False):
            if later := self.calls[batch].later:
                note |= later()
        return self._round if len(self.calls) > 1 else replace(self._round, batches=[])

    def _next(self) -> Callable[[], object]:
        self._round.batches.append((self._first + len(self._round.batches)) % len(self.calls))
        call = self.calls[self._round.batches[-1]]
        if call.before:
            call.before()
        return call.run

    def _done(self, start: float) -> None:
        if after := self.calls[self._round.batches[-1]].after:
            self._round.notes.append(after(start))
