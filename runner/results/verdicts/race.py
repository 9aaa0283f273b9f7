"""The rules of a race: who is out on a limit, which of the tied is simplest, and what it ends with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from runner.results.report import Report
from runner.results.stats.estimate import Estimate, wilson
from runner.results.verdicts.recommend import Limits, Miss, misses_of
from runner.results.verdicts.sizing import Sizing
from runner.results.verdicts.work import generates, memory_mib

# The names of the misses that belong to a variant, whatever its threads and batch size.
QUALITY = ("agreement", "the drop in accuracy")
# A few rounds must miss a limit on time by this factor. Closer ones are judged when the winner is measured.
_ROUGH = 1.1
_CALLS_FOR_A_P95 = 40


class Outcome(StrEnum):
    CHOSEN = auto()
    TIED = auto()
    SLOWER = auto()
    MISSES = auto()
    # Its row's status says why, or it ran out of time.
    UNTIMED = auto()


@dataclass(frozen=True)
class Placing:
    report: Report
    outcome: Outcome
    # Over the chosen candidate's, or else the nearest's.
    speed: Estimate | None = None
    misses: list[Miss] = field(default_factory=list)


@dataclass(frozen=True)
class Decision:
    limits: Limits
    placings: list[Placing]
    # The chosen row or, with `misses`, the nearest. None if nothing could be timed.
    best: Report | None = None
    misses: list[Miss] = field(default_factory=list)
    # False if time ran out before it had been measured afresh.
    confirmed: bool = True
    out_of_time: bool = False
    sizing: Sizing | None = None

    @property
    def choice(self) -> Report | None:
        return None if self.misses or not self.best or self.best.disturbed else self.best

    def those(self, outcome: Outcome) -> list[Placing]:
        return [placing for placing in self.placings if placing.outcome == outcome]


def quality_misses(checked: Report, limits: Limits) -> Iterator[Miss]:
    """On a sample of the examples, only an agreement that is surely too low counts."""
    row, counts = checked.row, checked.model.get("examples", {})
    decisions = counts.get("count", 1) * (counts.get("shortest", 1) if generates(row) else 1)
    for miss in misses_of(row, limits):
        is_sure = (
            miss.what == "agreement" and miss.value is not None and wilson(miss.value, decisions).high < miss.limit
        )
        if miss.what in QUALITY and (is_sure or checked.race.get("checked_all")):
            yield miss


def brief_misses(report: Report, seconds: Sequence[float], limits: Limits) -> Iterator[Miss]:
    """The limits on time and memory that a few rounds rule out."""
    for miss in misses_of(report.row, replace(limits, min_agreement=None, max_accuracy_drop=None)):
        if miss.value is None or miss.what == "memory":
            yield miss
        elif miss.value > _ROUGH * miss.limit:
            over = sum(own * 1e3 > miss.limit for own in seconds)
            often = over >= min(3, len(seconds)) and wilson(over / len(seconds), len(seconds)).low > 0.05
            if miss.what != "p95" or often or len(seconds) >= _CALLS_FOR_A_P95:
                yield miss


def complexity(report: Report) -> tuple[float, ...]:
    """Of tied candidates, the least is chosen: the one that changes the model least, and then takes least."""
    row = report.row
    precision = {"none": int(row["dtype"] != "float32"), "int8": 2, "int8-static": 3}.get(row["quantization"], 4)
    calibrated = bool(row.get("backend.keep_float"))
    return precision, calibrated, row["threads"] or 0, row["batch_size"] or 0, memory_mib(row) or 0
