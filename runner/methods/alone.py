"""Times a job without a baseline, for the calls and seconds that were asked for."""

from runner.machine.clock import RoundPlan
from runner.methods.base import Timing, Trial
from runner.stats.samples import Samples


def alone(trial: Trial) -> Timing:
    samples, calls, seconds = Samples(), trial.schedule.iterations, trial.schedule.duration
    while calls > 0 or seconds > 0:
        samples.job.append(result := trial.job.run_round(RoundPlan(calls, seconds, trial.schedule.iterations - calls)))
        calls -= len(result.seconds)
        seconds -= sum(result.seconds)
        trial.between_rounds()
    return Timing(samples)
