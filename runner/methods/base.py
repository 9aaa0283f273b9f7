"""What a method is: a function from a `Trial` to a `Timing`. It knows nothing of processes, models or reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from runner.machine.clock import Clock, RoundPlan
from runner.schema.groups import ScenarioOptions
from runner.stats.samples import Round, Samples


class Side(Protocol):
    """A model that is loaded and warm."""

    @property
    def start_s(self) -> float:
        """How long its last start took."""

    @property
    def last_call_s(self) -> float: ...

    def run_round(self, plan: RoundPlan) -> Round: ...

    def restart(self) -> None:
        """Replaces its processes by new ones."""


@dataclass(frozen=True)
class Trial:
    job: Side
    baseline: Side | None
    # The processes of each side.
    ranks: int
    schedule: ScenarioOptions
    between_rounds: Callable[[], None] = lambda: None
    clock: Clock = time.monotonic


@dataclass(frozen=True)
class Timing:
    samples: Samples
    # A `max_duration` that would leave time for enough pairs of processes.
    advised_duration_s: float = 0.0


Method = Callable[[Trial], Timing]
