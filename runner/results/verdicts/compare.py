"""What changed between two runs of the same jobs, and whether that is within some limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from runner.results.row import Row
from runner.results.stats.estimate import GateStatus
from runner.results.verdicts.evidence import Evidence, evidence, has_broken_time, is_unchanged
from runner.results.verdicts.figures import FigureChange, figure_changes
from runner.results.verdicts.gate import Cause, GatedJob, GateResult, Reason, Thresholds
from runner.results.verdicts.loss import Loss
from runner.results.verdicts.matching import is_same_measurement, match
from runner.status import Status


class Trend(StrEnum):
    SLOWER = auto()
    FASTER = auto()
    NO_CLEAR_CHANGE = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class Change(GatedJob):
    """Its `row` is the new one."""

    old: Row
    # Only where both have a valid time.
    evidence: Evidence | None = None
    trend: Trend | None = None

    @property
    def figures(self) -> list[FigureChange]:
        return [reason.figure for reason in self.reasons if reason.figure]


@dataclass(frozen=True)
class Side:
    rows: Sequence[Row]
    # One sentence for each report that could not be read.
    unreadable: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    thresholds: Thresholds
    old: Side
    new: Side
    changes: list[Change]
    only_old: list[Row]
    only_new: list[Row]

    @property
    def gate(self) -> GateResult | None:
        """None without a limit."""
        return GateResult(self.thresholds, self.changes, list(_overall(self))) if self.thresholds else None

    def differences(self) -> dict[str, list[tuple[object, object]]]:
        """Each version and fact of the machine that changed for some job, with its old and new values."""
        found: dict[str, dict[tuple[object, object], None]] = {}
        for change in self.changes:
            old, new = _environment(change.old), _environment(change.row)
            for name in sorted(old.keys() & new.keys()):
                if old[name] != new[name]:
                    found.setdefault(name, {})[old[name], new[name]] = None
        return {name: list(pairs) for name, pairs in found.items()}


def compare(old: Side, new: Side, thresholds: Thresholds) -> Comparison:
    matches = match(old.rows, new.rows)
    changes = [_change(before, after, thresholds) for before, after in matches.pairs]
    return Comparison(thresholds, old, new, changes, matches.only_old, matches.only_new)


def _overall(found: Comparison) -> Iterator[Reason]:
    # A report in NEW that cannot be read is a result that was lost, like a job that newly fails.
    if found.new.unreadable:
        yield Reason(Cause.UNREADABLE_NEW, GateStatus.FAILED, count=len(found.new.unreadable))
    if found.old.unreadable:
        yield Reason(Cause.UNREADABLE_OLD, GateStatus.INCONCLUSIVE, count=len(found.old.unreadable))
    if obstacle := _why_nothing_compares(found):
        yield Reason(obstacle, GateStatus.INCONCLUSIVE)
        return
    measured = {moved.figure for change in found.changes for moved in change.figures}
    for figure in found.thresholds.figures:
        if figure not in measured:
            missing = FigureChange(figure, None, None, notable=False, status=GateStatus.INCONCLUSIVE)
            yield Reason(Cause.FIGURE_NOT_MEASURED, missing.status, figure=missing)
    if unmatched := len(found.only_old) + len(found.only_new):
        yield Reason(Cause.UNMATCHED, None, count=unmatched)


def _why_nothing_compares(found: Comparison) -> Cause | None:
    if not (found.old.rows and found.new.rows):
        return Cause.NESTED_FOLDERS
    if not found.changes:
        return Cause.NOTHING_IN_COMMON
    both_ok = [change for change in found.changes if change.old.status == change.row.status == Status.OK]
    if not both_ok:
        return Cause.NOTHING_OK
    if all(change.reasons[0].cause == Cause.SAME_MEASUREMENT for change in both_ok):
        return Cause.NOTHING_MEASURED_AGAIN
    return None


def _change(old: Row, new: Row, thresholds: Thresholds) -> Change:
    if old.status != Status.OK or new.status != Status.OK:
        return Change(new, [_by_status(old.status, new.status)], old)
    if is_same_measurement(old, new):
        return Change(new, [Reason(Cause.SAME_MEASUREMENT, GateStatus.INCONCLUSIVE)], old)
    others = [
        Reason(Cause.FIGURE, moved.status, figure=moved) for moved in figure_changes(old, new, thresholds.figures)
    ]
    others += _changed_answers(old, new)
    limit = thresholds.time
    unclear = None if limit is None else GateStatus.INCONCLUSIVE
    if old.disturbed or new.disturbed:
        return Change(new, [Reason(Cause.DISTURBED, unclear), *others], old)
    found = evidence(old, new)
    status = None if found is None or limit is None else found.judge(limit)
    if found is None or (status != GateStatus.FAILED and (has_broken_time(old) or has_broken_time(new))):
        return Change(new, [Reason(Cause.NOT_TIMED, unclear), *others], old)
    timing = Reason(Cause.TIME, status, time=found.decisive(limit or 0))
    return Change(new, [timing, *others], old, found, _trend(found, limit or 0))


def _changed_answers(old: Row, new: Row) -> Iterator[Reason]:
    """Stored runs hold no answers. Their agreements with one and the same reference still bound how many changed."""
    before, after = old["agreement"], new["agreement"]
    if before is None or after is None or (before == after and is_unchanged(old, new)):
        return
    if not (old.checked and new.checked):  # An imported row does not say what its reference was.
        return
    if _reference(old) != _reference(new):
        yield Reason(Cause.OTHER_REFERENCE, None)
    elif at_most := min((1 - before) + (1 - after), 1):
        loss = Loss(abs(before - after), new.examples or 0, at_most=at_most)
        yield Reason(Cause.CHANGED_WITHIN_BOUNDS, None, loss=loss)


def _reference(row: Row) -> tuple[object, ...]:
    others = row.report.model.get("other_fingerprints", {})
    weights = others.get("reference") or row.report.model.get("fingerprint")
    return weights, others.get("inputs"), others.get("preprocessor"), row.examples


def _by_status(old: Status, new: Status) -> Reason:
    if old == Status.OK:
        return Reason(Cause.NEW_FAILURE, GateStatus.FAILED)
    if Status.INCOMPLETE in (old, new):
        return Reason(Cause.NOT_TIMED, GateStatus.INCONCLUSIVE)
    if new == Status.OK:
        return Reason(Cause.MENDED, None)
    if old == new == Status.UNSUPPORTED:
        return Reason(Cause.UNSUPPORTED, None)
    return Reason(Cause.STILL_FAILING, GateStatus.INCONCLUSIVE)


def _trend(found: Evidence, limit: float) -> Trend:
    """Where the evidence points both ways, the job is called neither slower nor faster."""
    ratio, status = found.decisive(limit), found.judge(limit)
    if ratio.estimate.low > 1:
        overruled = found.paired is not None and ratio.allowance and status != GateStatus.FAILED
        return Trend.INCONCLUSIVE if overruled else Trend.SLOWER
    if ratio.estimate.high < 1:
        return Trend.FASTER
    return Trend.INCONCLUSIVE if ratio.allowance and status != GateStatus.PASSED else Trend.NO_CLEAR_CHANGE


def _environment(row: Row) -> dict[str, object]:
    machine = {name: row.report.machine.get(name) for name in ("host", "cpu", "cpus", "system")}
    machine |= {
        "gpus": ", ".join(map(str, row.report.machine.get("gpus") or ())) or None,
        "threads": row.report.ran.get("threads"),
    }
    versions = {
        key.removeprefix("versions."): value for key, value in row.others.items() if key.startswith("versions.")
    }
    fingerprints = {"weights": row.report.model.get("fingerprint"), **row.report.model.get("other_fingerprints", {})}
    files = {name: str(value)[:12] for name, value in fingerprints.items() if value}
    return {name: value for name, value in (versions | machine | files).items() if value is not None}
