"""Whether a change may be merged. A paired run and `compare` both give this one value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from runner.results.row import Row
from runner.results.stats.estimate import GateStatus, worst
from runner.results.verdicts.evidence import TimeRatio
from runner.results.verdicts.figures import Figure, FigureChange
from runner.results.verdicts.loss import Loss


@dataclass(frozen=True)
class Thresholds:
    """How much worse a job may become. Any of them makes a gate."""

    time: float | None = None
    figures: Mapping[Figure, float] = field(default_factory=dict)
    # Of the new model's answers against the old one's, which only a paired run has side by side.
    min_agreement: float | None = None
    max_accuracy_drop: float | None = None

    def __bool__(self) -> bool:
        return self != Thresholds()


class Cause(StrEnum):
    # Of one job.
    TIME = auto()
    FIGURE = auto()
    NOT_OK = auto()
    NEW_FAILURE = auto()
    STILL_FAILING = auto()
    MENDED = auto()
    UNSUPPORTED = auto()
    DISTURBED = auto()
    TIMED_ALONE = auto()
    NOT_TIMED = auto()
    SAME_MEASUREMENT = auto()
    # Of its answers.
    SAME_NUMBERS = auto()
    OTHER_NUMBERS = auto()
    CHANGED_ANSWERS = auto()
    QUALITY_DROP = auto()
    NOT_COMPARED = auto()
    NO_QUALITY = auto()
    CHANGED_WITHIN_BOUNDS = auto()
    OTHER_REFERENCE = auto()
    # Of the whole gate.
    NO_JOB = auto()
    NESTED_FOLDERS = auto()
    NOTHING_IN_COMMON = auto()
    NOTHING_OK = auto()
    NOTHING_MEASURED_AGAIN = auto()
    FIGURE_NOT_MEASURED = auto()
    UNREADABLE_OLD = auto()
    UNREADABLE_NEW = auto()
    UNMATCHED = auto()


@dataclass(frozen=True)
class Reason:
    cause: Cause
    # None where nothing is judged.
    status: GateStatus | None
    # Each cause has the figures that it needs.
    time: TimeRatio | None = None
    figure: FigureChange | None = None
    loss: Loss | None = None
    # Of reports, of jobs, or of the examples that would prove a limit.
    count: int = 0


@dataclass(frozen=True)
class GatedJob:
    row: Row
    # The first is about how it ended, or its time.
    reasons: Sequence[Reason]

    @property
    def status(self) -> GateStatus | None:
        statuses = [reason.status for reason in self.reasons if reason.status]
        return worst(statuses) if statuses else None


@dataclass(frozen=True)
class GateResult:
    thresholds: Thresholds
    jobs: Sequence[GatedJob]
    # Those that belong to no one job.
    reasons: Sequence[Reason] = ()

    @property
    def status(self) -> GateStatus:
        statuses = [job.status for job in self.jobs] + [reason.status for reason in self.reasons]
        return worst(filter(None, statuses))

    def exit_code(self, *, strict: bool) -> int:
        return int(self.status == GateStatus.FAILED or (strict and self.status == GateStatus.INCONCLUSIVE))
