"""Times a job across ranks. They wait for each other, so all must make the same number of calls in each round."""

import math
from dataclasses import replace

from runner.job.methods.base import Method, Side, Trial
from runner.machine.clock import LEAD_IN_S, ROUND_S, RoundPlan
from runner.results.stats.samples import Round, Samples


def across_ranks(method: Method, trial: Trial) -> Samples:
    """`method` decides the order of the rounds, as it would for one process."""
    return method(replace(trial, job=_InStep(trial.job), baseline=trial.baseline and _InStep(trial.baseline)))


class _InStep:
    def __init__(self, side: Side) -> None:
        self._side, self.stop, self.restart = side, side.stop, side.restart

    @property
    def start_s(self) -> float:
        return self._side.start_s

    @property
    def last_call_s(self) -> float:
        return self._side.last_call_s

    def run_round(self, plan: RoundPlan) -> Round:
        # Ranks cannot each go by their own clock, so the time of the last call decides for all.
        call_s = self.last_call_s
        calls = max(1, min(int(ROUND_S / call_s), max(plan.calls, math.ceil(plan.seconds / call_s))))
        lead_in = math.ceil(LEAD_IN_S / call_s) if call_s < ROUND_S else 0
        return self._side.run_round(RoundPlan(calls, 0, plan.first, exact=True, lead_in_calls=lead_in))
