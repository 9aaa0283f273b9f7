"""What two runs of one job show beside its time: its quality, its memory and its p95."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from runner.results import noise
from runner.results.metrics import is_rough
from runner.results.row import Row
from runner.results.stats.estimate import GateStatus, exceeds
from runner.results.verdicts.evidence import is_unchanged, ratio_of, unpaired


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
    status: GateStatus | None


def figure_changes(old: Row, new: Row, limits: Mapping[Figure, float]) -> Iterator[FigureChange]:
    """Of each figure that either run has."""
    for figure in Figure:
        before, after, limit = _value(old, figure), _value(new, figure), limits.get(figure)
        # An earlier release compared a generation's next tokens, where this one compares its texts.
        if figure == Figure.AGREEMENT and old["agreement_unfinished"] is None and new["next_token_agreement"]:
            after = new["next_token_agreement"]
        if before is None and after is None:
            # Only some tasks have a quality, but any job has a memory and a p95 that its limit is meant for.
            if limit is not None and not figure.is_share:
                yield FigureChange(figure, None, None, False, GateStatus.INCONCLUSIVE)
            continue
        if before is None or after is None or (figure == Figure.P95 and (old.disturbed or new.disturbed)):
            notable, status = False, GateStatus.INCONCLUSIVE
        elif figure == Figure.P95:
            notable, status = _p95(old, new, limit or 0)
        else:
            worse_by = before - after if figure.is_share else after / before - 1
            notable = exceeds(abs(worse_by), 0 if figure.is_share else noise.MEMORY)
            status = GateStatus.FAILED if exceeds(worse_by, limit or 0) else GateStatus.PASSED
        yield FigureChange(figure, before, after, notable, None if limit is None else status)


def _value(row: Row, figure: Figure) -> float | None:
    if figure.is_share:
        return row[figure]
    value = row.memory_mib if figure == Figure.MEMORY else row[row.p95_column]
    return value if value and value > 0 else None


def _p95(old: Row, new: Row, limit: float) -> tuple[bool, GateStatus]:
    """It drifts with the machine as the median does, and twice as far when it comes from few calls."""
    column = new.p95_column
    ratio = unpaired(ratio_of(old, new, column) or 1)
    if is_rough(column, old.report.metrics) or is_rough(column, new.report.metrics):
        ratio = ratio.widened(noise.ROUGH_P95_FACTOR)
    moved = ratio.estimate.direction is not None
    return moved, ratio.judge(limit, unchanged=is_unchanged(old, new))
