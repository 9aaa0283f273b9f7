"""Times a job and its baseline in turns, until the speed-up is sure enough."""

import itertools
import math

from runner.machine.clock import RoundPlan
from runner.methods.base import Timing, Trial
from runner.stats.samples import Samples
from runner.stats.speedup import MIN_PAIRS, estimate_speedup

# The fewest turns that give an interval.
MIN_TURNS = 4
# A narrow interval ends the measuring only after this many turns, and this many pairs or else seconds.
_TURNS_TO_STOP = 24
_PAIRS_TO_STOP = 5
_SECONDS_TO_STOP = 12
_TURNS_IN_PAIR = 4
# The next run may load more slowly than this one.
_SLACK = 1.5
# A turn's ratio is no noisier at 50 ms than at 150 ms, as both sides meet more of the same noise, and there are more.
TURN = RoundPlan(calls=3, seconds=0.05)


def in_turns(trial: Trial) -> Timing:
    """Two processes of one model differ by a percent or two for as long as they live, which no number of rounds
    averages out. So where restarting is cheap, the turns are spread over several pairs of processes.
    """
    job, baseline, options, clock, samples = trial.job, trial.baseline, trial.schedule, trial.clock, Samples()
    assert baseline is not None
    restart_s = job.start_s + baseline.start_s
    budget = max(options.max_duration, 2 * options.duration)
    per_turn = max(TURN.calls, math.ceil(options.iterations / _TURNS_TO_STOP))
    plan = RoundPlan(per_turn, min(TURN.seconds, budget / (4 * _TURNS_TO_STOP)))
    started = pair_started = clock()
    calls, seconds, pair, in_pair = options.iterations, options.duration, 0, 0
    for turn in itertools.count(1):
        plan = RoundPlan(plan.calls, plan.seconds, options.iterations - calls)
        for side in (job, baseline) if turn % 2 else (baseline, job):
            result = side.run_round(plan)
            result.pair = pair
            (samples.job if side is job else samples.baseline).append(result)
        calls -= len(samples.job[-1].seconds)
        seconds -= sum(samples.job[-1].seconds)
        in_pair += 1
        trial.between_rounds()
        if turn % 2 or turn < MIN_TURNS:
            continue
        elapsed, lived = clock() - started, clock() - pair_started
        owed = calls > 0 or seconds > 0
        # At least half of the time goes to measuring.
        needed = MIN_PAIRS * (restart_s + max(restart_s, lived / in_pair * _TURNS_IN_PAIR))
        if not owed and elapsed >= options.max_duration:
            break
        spreading = pair > 0 or needed <= budget
        if spreading and (in_pair < _TURNS_IN_PAIR or lived < restart_s):
            continue
        # Noise has a memory, so an interval from a short stretch of time looks narrower than it is.
        enough = turn >= _TURNS_TO_STOP and (pair + 1 >= _PAIRS_TO_STOP if spreading else elapsed >= _SECONDS_TO_STOP)
        if not owed and enough and estimate_speedup(samples).error <= options.target_error:
            break
        if spreading and (owed or elapsed + 2 * restart_s < options.max_duration):
            before = clock()
            job.restart()
            baseline.restart()
            pair, in_pair, pair_started = pair + 1, 0, clock()
            restart_s = pair_started - before
    return Timing(samples, _SLACK * max(needed, options.max_duration))
