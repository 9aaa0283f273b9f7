"""What a method is: a function from a `Trial` to its `Samples`. It knows nothing of processes, models or reports."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from runner.machine.clock import Clock, RoundPlan
from runner.results.stats.disturbance import is_disturbed, is_stolen
from runner.results.stats.samples import Round, Samples
from runner.schema.groups import ScenarioOptions

# The share of `max_duration` for which one round is repeated because the hypervisor took its cores.
_REPEAT_SHARE = 0.1


class Side(Protocol):
    """A model that is loaded and warm."""

    @property
    def start_s(self) -> float:
        """How long its last start took."""

    @property
    def last_call_s(self) -> float: ...

    def run_round(self, plan: RoundPlan) -> Round: ...

    def stop(self) -> None: ...

    def restart(self) -> None:
        """Loads it in new processes."""


@dataclass(frozen=True)
class Trial:
    job: Side
    baseline: Side | None
    # The processes of each side.
    ranks: int
    schedule: ScenarioOptions
    between_rounds: Callable[[], None] = lambda: None
    repeats_disturbed_rounds: bool = True
    # For a gate: the slowdown against the baseline that fails it.
    fail_over: float | None = None
    clock: Clock = time.monotonic


Method = Callable[[Trial], Samples]


class Recorder:
    """Collects a trial's rounds, and knows how many calls and seconds are still to be timed."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._started = trial, trial.clock()
        self.samples = Samples()
        self.calls = 0
        self.seconds = self._last_kept = 0.0

    @property
    def elapsed(self) -> float:
        return self._trial.clock() - self._started

    @property
    def out_of_time(self) -> bool:
        return self.elapsed >= self._trial.schedule.max_duration

    @property
    def progress(self) -> float:
        """The share of the `iterations` and the `duration` that has been timed, whichever is less."""
        schedule = self._trial.schedule
        # To make up for the seconds of repeated rounds, we would now have to keep disturbed ones.
        waived = not schedule.duration or (self.samples.repeated_rounds and self.out_of_time)
        return min(self.calls / schedule.iterations, math.inf if waived else self.seconds / schedule.duration)

    def record(self, job: Round, baseline: Round | None = None) -> bool:
        """Keeps a round or a turn. Returns False if it was disturbed, and there is time to repeat it."""
        rounds = [job, baseline] if baseline else [job]
        limit = self._trial.schedule.max_duration
        # A hypervisor may go on taking its share, and the user cannot stop it. So each round waits only a while.
        stolen = any(map(is_stolen, rounds)) and self.elapsed - self._last_kept < _REPEAT_SHARE * limit
        disturbed = stolen or any(map(is_disturbed, rounds))
        repeat = disturbed and self._trial.repeats_disturbed_rounds and not self.out_of_time
        if repeat:
            self.samples.repeated_rounds += 1
        else:
            self._last_kept = self.elapsed
            self.samples.job.append(job)
            if baseline:
                self.samples.baseline.append(baseline)
            self.calls += len(job.seconds)
            self.seconds += sum(job.seconds)
        self._trial.between_rounds()
        return not repeat
