"""Times a job and its baseline in turns, until the speed-up is sure enough.

Two processes of one model differ by a few percent for as long as they live, and the one that loads first can stay
slower. No number of turns averages that out. So the turns are spread evenly over pairs of processes, and each side
loads first in half of the pairs.
"""

import math
from dataclasses import replace

from runner.job.methods.base import Recorder, Side, Trial
from runner.machine.clock import ROUND_S, RoundPlan
from runner.results.stats.disturbance import has_disturbed_rounds
from runner.results.stats.estimate import GateStatus, gate
from runner.results.stats.samples import Round, Samples
from runner.results.stats.speedup import estimate_speedup

# The fewest turns that give an interval.
MIN_TURNS = 4
# Noise has a memory, so an interval from a short stretch looks narrower than it is. A narrow one ends the measuring
# only after this many turns, or seconds.
_TURNS_TO_STOP = 24
_SECONDS_TO_STOP = 12
# Where there is time for many pairs, there is for this many. They must meet the schedule's minimums between them.
_FEWEST_OF_MANY = 6
_MANY_CALLS = 64
# A turn's ratio is no noisier at 50 ms than at 150 ms, as both sides meet more of the same noise, and there are more.
TURN = RoundPlan(calls=3, seconds=0.05)


def in_turns(trial: Trial) -> Samples:
    turns = _Turns(trial)
    if turns.restart_s > turns.budget / 2:
        turns.in_one_pair()
    else:
        turns.in_several_pairs()
    return turns.recorder.samples


class _Turns:
    def __init__(self, trial: Trial) -> None:
        assert trial.baseline is not None
        self._trial, self._sides, self._pair = trial, (trial.job, trial.baseline), 0
        self.recorder = Recorder(trial)
        self.budget = max(trial.schedule.max_duration, 2 * trial.schedule.duration)
        self.restart_s = sum(side.start_s for side in self._sides)
        calls = max(TURN.calls, math.ceil(trial.schedule.iterations / _TURNS_TO_STOP))
        self._plan = RoundPlan(calls, min(TURN.seconds, self.budget / (4 * _TURNS_TO_STOP)))

    @property
    def _count(self) -> int:
        return len(self.recorder.samples.job)

    def in_one_pair(self) -> None:
        while not (self._has_minimum() and (self.recorder.out_of_time or self._is_sure())):
            self._take_two_turns()

    def in_several_pairs(self) -> None:
        """The first pair finds out how many turns fit into a pair's life."""
        recorder, many = self.recorder, 8 * self.restart_s <= self.budget
        # Pairs differ more than turns do, so many short lives narrow the interval most. Or two pairs share the budget.
        if many:
            life, progress = self.restart_s / 2, 1 / _FEWEST_OF_MANY
        else:
            life, progress = (self.budget - self.restart_s) / 2, 0.5
        while (not self._count or recorder.elapsed < life or recorder.progress < progress) and not self._gives_up():
            self._take_two_turns()
        per_pair = self._count
        while not self._gives_up():
            pair_s = (recorder.elapsed + self.restart_s) / (self._pair + 1)
            no_time_for_two_more = recorder.elapsed + pair_s >= self._trial.schedule.max_duration
            if self._pair % 2 and self._has_minimum() and (no_time_for_two_more or self._is_sure()):
                return
            self._next_pair()
            while self._count < per_pair * (self._pair + 1) and not self._gives_up():
                self._take_two_turns()

    def _next_pair(self) -> None:
        self._pair += 1
        for side in self._sides:
            side.stop()
        for side in reversed(self._sides) if self._pair % 2 else self._sides:
            side.restart()

    def _take_two_turns(self) -> None:
        """Each side goes first in one of them."""
        for order in (1, -1):
            plan, kept = replace(self._plan, first=self.recorder.calls), False
            while not kept:
                rounds = [self._run_round(side, plan) for side in self._sides[::order]]
                kept = self.recorder.record(*rounds[::order])

    def _run_round(self, side: Side, plan: RoundPlan) -> Round:
        """A p95 needs many calls of the job. Where the baseline's are long, it need not make as many."""
        iterations = self._trial.schedule.iterations
        if side is self._trial.job and iterations > _MANY_CALLS and self._sides[1].last_call_s > ROUND_S:
            plan = replace(plan, calls=math.ceil(iterations / (2 * MIN_TURNS)), seconds=0, exact=True)
        return replace(side.run_round(plan), pair=self._pair)

    def _has_minimum(self) -> bool:
        return self._count >= MIN_TURNS and self.recorder.progress >= 1

    def _gives_up(self) -> bool:
        """Repeating disturbed turns has used up the time, and has not helped."""
        return self.recorder.out_of_time and self._has_minimum() and has_disturbed_rounds(self.recorder.samples)

    def _is_sure(self) -> bool:
        if self._count < _TURNS_TO_STOP and self.recorder.elapsed < _SECONDS_TO_STOP:
            return False
        speedup = estimate_speedup(self.recorder.samples)
        if self._trial.fail_over is None:
            return speedup.error <= self._trial.schedule.target_error
        # A gate fails on an estimate over its threshold. To stop early, the whole interval must be.
        times = speedup.inverse()
        return times.low > 1 + self._trial.fail_over or gate(times, self._trial.fail_over) == GateStatus.PASSED
