"""What to ship for one model and workload. `decide`, `recommend` and every view of a table show this one value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self, TypeVar

from runner.results import noise
from runner.results.history import model_of
from runner.results.limits import Limits, Miss
from runner.results.ranking import Speeds, tiers
from runner.results.row import Row
from runner.results.sections import Outcome, Result
from runner.results.stats.estimate import Direction
from runner.results.verdicts.sizing import Sizing
from runner.results.workload import Workload
from runner.status import Status

T = TypeVar("T")


class Finding(Enum):
    # A row fits. Being first is not enough to be shipped, though.
    SHIP = auto()
    UNCHECKED = auto()
    ONLY_RESULT = auto()
    LEVEL_WITH_BASELINE = auto()
    SLOWER_THAN_BASELINE = auto()
    # No row is chosen.
    NOTHING_FITS = auto()
    DISTURBED = auto()
    OUT_OF_TIME = auto()
    OUTDATED = auto()
    OVERLOADED = auto()
    NO_SAMPLES = auto()
    NOTHING_RAN = auto()


@dataclass(frozen=True)
class Subject:
    model: str | None
    revision: str | None
    task: str | None
    workload: Workload

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(*model_of(row), row.task, row.workload)


@dataclass(frozen=True)
class Verdict:
    subject: Subject
    limits: Limits
    # Each candidate.
    results: Mapping[Row, Result]
    # The chosen row or, where none fits, the nearest. None if none was timed.
    best: Row | None = None
    # With a rate or a cost to go by.
    sizes: Mapping[Row, Sizing] = field(default_factory=dict)
    outdated: Sequence[Row] = ()
    # From `decide`. It is not `confirmed` if time ran out before the winner had been measured in full.
    raced: bool = False
    confirmed: bool = True
    out_of_time: bool = False

    @property
    def misses(self) -> list[Miss]:
        return self.results[self.best].misses if self.best else []

    @property
    def choice(self) -> Row | None:
        return None if self.best is None or self.misses or self.best.disturbed else self.best

    @property
    def sizing(self) -> Sizing | None:
        return self.sizes.get(self.choice) if self.choice else None

    @property
    def disturbed(self) -> list[Row]:
        return [row for row in self.results if row.status == Status.OK and row.disturbed]

    @property
    def unfinished(self) -> list[Row]:
        return [row for row in self.results if row.status == Status.INCOMPLETE]

    def rows(self, outcome: Outcome) -> list[Row]:
        """Fastest first."""
        speeds = {row: result.speed for row, result in self.results.items() if result.outcome == outcome}
        return sorted(speeds, key=lambda row: -speed.value if (speed := speeds[row]) else 0)

    @property
    def finding(self) -> Finding:
        if (best := self.best) is None:
            return self._why_no_best()
        if best.disturbed:
            return Finding.DISTURBED
        if self.misses:
            return Finding.NOTHING_FITS
        # A race has tried the baseline too, and within limits the baseline may be out.
        if not self.raced and self.limits == Limits():
            if best.speedup and best.direction != Direction.FASTER:
                return Finding.SLOWER_THAN_BASELINE if best.direction else Finding.LEVEL_WITH_BASELINE
            if not best.speedup and len(self.results) - len(self.rows(Outcome.UNTIMED)) == 1:
                return Finding.ONLY_RESULT
        return Finding.SHIP if best.checked else Finding.UNCHECKED

    def _why_no_best(self) -> Finding:
        if self.disturbed:
            return Finding.DISTURBED
        if self.out_of_time:
            return Finding.OUT_OF_TIME
        if not self.results:
            return Finding.OUTDATED
        if any(row.is_rankable and row.is_load for row in self.results):
            return Finding.OVERLOADED
        return Finding.NO_SAMPLES if any(row.rank for row in self.results) else Finding.NOTHING_RAN


def choose(fastest_first: Sequence[T], speeds: Speeds[T], complexity: Callable[[T], tuple[float, ...]]) -> T:
    """The simplest of the candidates that are tied for first place and seem hardly slower than the fastest."""
    tied = tiers(fastest_first, speeds)[0]
    least = (1 - noise.NEGLIGIBLE) * speeds.speed(tied[0])
    return min((candidate for candidate in tied if speeds.speed(candidate) >= least), key=complexity)


def outcomes(fastest_first: Sequence[T], speeds: Speeds[T], chosen: T | None) -> dict[T, Outcome]:
    """Of the candidates that fit."""
    found = dict.fromkeys(fastest_first, Outcome.SLOWER)
    if found:
        found |= dict.fromkeys(tiers(fastest_first, speeds)[0], Outcome.TIED)
    if chosen in found:
        found[chosen] = Outcome.CHOSEN
    return found


def complexity(row: Row) -> tuple[float, ...]:
    """Least for the row that changes the model least, and then takes least."""
    if row.quantization in (None, "none", "unknown"):
        precision = 0 if row.dtype == "float32" else 1
    else:
        precision = {"int8": 2, "int8-static": 3}.get(str(row.quantization), 4)
    calibrated = bool(row.get("backend.keep_float") or row.get("backend.redo_share"))
    replicas = count if isinstance(count := row.get("scenario.replicas"), int) else 1
    return precision, calibrated, replicas, row.threads or 0, row.batch_size or 0, row.memory_mib or 0
