"""The schedule of timing: rounds alone, or turns with a baseline until the speed-up is sure enough."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Protocol

from runner.measure.clock import ROUND_S, Clock, RoundPlan
from runner.results.samples import Round, Samples
from runner.results.speedup import MIN_PAIRS, estimate_speedup
from runner.schema.groups import ScenarioOptions

# The fewest turns that give an interval, and the fewest that may end the measuring early.
MIN_TURNS = 4
_TURNS_TO_STOP = 24
_TURNS_IN_PAIR = 4


class Side(Protocol):
    """A model in a process, loaded and warm."""

    def run_round(self, plan: RoundPlan) -> Round: ...

    def restart(self) -> None:
        """Replaces the process by a new one."""


def time_alone(job: Side, options: ScenarioOptions, samples: Samples, between: Callable[[], None]) -> None:
    calls, seconds = options.iterations, options.duration
    while calls > 0 or seconds > 0:
        samples.job.append(result := job.run_round(RoundPlan(calls, seconds)))
        calls -= len(result.seconds)
        seconds -= sum(result.seconds)
        between()


def take_turns(
    job: Side,
    baseline: Side,
    restart_s: float,
    options: ScenarioOptions,
    samples: Samples,
    between: Callable[[], None],
    clock: Clock = time.monotonic,
) -> None:
    """`restart_s` is what it would take to restart both sides.

    Two processes of one model differ by a percent or so for as long as they live, which no number of rounds
    averages out. So where restarting is cheap, the turns are spread over several pairs.
    """
    budget = max(options.max_duration, 2 * options.duration)
    plan = RoundPlan(math.ceil(options.iterations / _TURNS_TO_STOP), min(ROUND_S, budget / (4 * _TURNS_TO_STOP)))
    started = pair_started = clock()
    calls, seconds, pair, in_pair = options.iterations, options.duration, 0, 0
    for turn in itertools.count(1):
        for side in (job, baseline) if turn % 2 else (baseline, job):
            result = side.run_round(plan)
            result.pair = pair
            (samples.job if side is job else samples.baseline).append(result)
        calls -= len(samples.job[-1].seconds)
        seconds -= sum(samples.job[-1].seconds)
        in_pair += 1
        between()
        if turn % 2 or turn < MIN_TURNS:
            continue
        elapsed, lived = clock() - started, clock() - pair_started
        owed = calls > 0 or seconds > 0
        if not owed and elapsed >= options.max_duration:
            return
        # At least half of the time goes to measuring.
        spreading = pair > 0 or MIN_PAIRS * (restart_s + max(restart_s, lived / in_pair * _TURNS_IN_PAIR)) <= budget
        if spreading and (in_pair < _TURNS_IN_PAIR or lived < restart_s):
            continue
        enough = turn >= _TURNS_TO_STOP and (pair + 1 >= MIN_PAIRS or not spreading)
        if not owed and enough and estimate_speedup(samples).error <= options.target_error:
            return
        if spreading and (owed or elapsed + 2 * restart_s < options.max_duration):
            before = clock()
            job.restart()
            baseline.restart()
            pair, in_pair, pair_started = pair + 1, 0, clock()
            restart_s = pair_started - before
