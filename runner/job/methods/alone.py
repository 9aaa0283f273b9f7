"""Times a job without a baseline, for the calls and seconds that were asked for."""

from runner.job.methods.base import Recorder, Trial
from runner.machine.clock import RoundPlan
from runner.results.stats.samples import Samples


def alone(trial: Trial) -> Samples:
    recorder, schedule = Recorder(trial), trial.schedule
    while recorder.progress < 1:
        plan = RoundPlan(schedule.iterations - recorder.calls, schedule.duration - recorder.seconds, recorder.calls)
        recorder.record(trial.job.run_round(plan))
    return recorder.samples
