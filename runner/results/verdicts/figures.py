"""What two runs of one job show beside its time: its quality, its memory and its p95."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from runner.results.metrics import is_rough
from runner.results.report import Report
from runner.results.stats.estimate import Verdict, exceeds, verdict
from runner.results.verdicts.evidence import is_unchanged, ratio_of, unpaired
from runner.results.verdicts.work import memory_mib, p95_column

# Two runs of one job differ by a little memory.
_NOTABLE_MEMORY = 0.05


class Figure(StrEnum):
    AGREEMENT = auto()
    ACCURACY = auto()
    MEMORY = auto()
    P95 = auto()

    @property
    def is_share(self) -> bool:
        """A share's limit is on how far it falls. Another figure's is on the share by which it rises."""
        return self in (Figure.AGREEMENT, Figure.ACCURACY)


@dataclass(frozen=True)
class FigureChange:
    figure: Figure
    old: float | None
    new: float | None
    # Whether it moved by more than two runs of one job do.
    notable: bool
    # None without a limit.
    verdict: Verdict | None


def figure_changes(old: Report, new: Report, limits: Mapping[Figure, float]) -> Iterator[FigureChange]:
    """Of each figure that either run has."""
    for figure in Figure:
        before, after, limit = _value(old, figure), _value(new, figure), limits.get(figure)
        if before is None and after is None:
            # Only some tasks have a quality, but any job has a memory and a p95 that its limit is meant for.
            if limit is not None and not figure.is_share:
                yield FigureChange(figure, None, None, False, Verdict.INCONCLUSIVE)
            continue
        if before is None or after is None or (figure == Figure.P95 and (old.disturbed or new.disturbed)):
            notable, found = False, Verdict.INCONCLUSIVE
        elif figure == Figure.P95:
            notable, found = _p95(old, new, limit or 0)
        else:
            worse_by = before - after if figure.is_share else after / before - 1
            notable = exceeds(abs(worse_by), 0 if figure.is_share else _NOTABLE_MEMORY)
            found = Verdict.FAILED if exceeds(worse_by, limit or 0) else Verdict.PASSED
        yield FigureChange(figure, before, after, notable, None if limit is None else found)


def _value(report: Report, figure: Figure) -> float | None:
    if figure.is_share:
        return report.row[figure]
    value = memory_mib(report.row) if figure == Figure.MEMORY else report.row[p95_column(report.row)]
    return value if value and value > 0 else None


def _p95(old: Report, new: Report, limit: float) -> tuple[bool, Verdict]:
    """It drifts with the machine as the median does, and twice as far when it comes from few calls."""
    ratio = unpaired(ratio_of(old, new, column := p95_column(new.row)) or 1)
    if is_rough(column, old.row) or is_rough(column, new.row):
        ratio = ratio.widened(2)
    moved = verdict(ratio.estimate.low, ratio.estimate.high) is not None
    return moved, ratio.judge(limit, unchanged=is_unchanged(old, new))
