"""Whether a change may be merged. A paired run and `compare` both give this one value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

from runner.results.row import Row
from runner.results.stats.estimate import GateStatus, worst
from runner.results.verdicts.evidence import Basis, TimeRatio
from runner.results.verdicts.figures import Figure, FigureChange
from runner.status import Status


@dataclass(frozen=True)
class Thresholds:
    """How much worse a job may become. Any of them makes a gate."""

    time: float | None = None
    figures: Mapping[Figure, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.time is not None or bool(self.figures)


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


def judge_jobs(rows: Iterable[Row], thresholds: Thresholds) -> GateResult:
    """Of a paired run, where each job took turns with its baseline."""
    jobs = [GatedJob(row, [_time_in_turns(row, thresholds.time)]) for row in rows]
    return GateResult(thresholds, jobs, [] if jobs else [Reason(Cause.NO_JOB, GateStatus.INCONCLUSIVE)])


def _time_in_turns(row: Row, limit: float | None) -> Reason:
    if row.status in (Status.UNSUPPORTED, Status.INCOMPLETE):
        return Reason(Cause.NOT_OK, GateStatus.INCONCLUSIVE)
    if row.status != Status.OK:
        return Reason(Cause.NOT_OK, GateStatus.FAILED)
    unclear = None if limit is None else GateStatus.INCONCLUSIVE
    if row.disturbed:
        return Reason(Cause.DISTURBED, unclear)
    if row.speedup is None:
        return Reason(Cause.TIMED_ALONE, unclear)
    ratio = TimeRatio(Basis.TURNS, row.speedup.inverse())
    return Reason(Cause.TIME, None if limit is None else ratio.judge(limit), time=ratio)
