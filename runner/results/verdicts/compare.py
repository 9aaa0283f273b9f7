"""What changed between two runs of the same jobs, and whether that is within some limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from runner.results.row import Row
from runner.results.stats.estimate import GateStatus, worst
from runner.results.verdicts.evidence import Evidence, TimeRatio, evidence, has_broken_time
from runner.results.verdicts.figures import Figure, FigureChange, figure_changes
from runner.results.verdicts.matching import is_same_measurement, match
from runner.status import Status


@dataclass(frozen=True)
class Thresholds:
    """How much worse a job may become. Any of them makes the comparison a gate."""

    time: float | None = None
    figures: Mapping[Figure, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.time is not None or bool(self.figures)


class Finding(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    NO_CLEAR_CHANGE = "no clear change"
    INCONCLUSIVE = "inconclusive"
    DISTURBED = "disturbed"
    NOT_TIMED = "not timed"
    SAME_MEASUREMENT = "same measurement"
    NEW_FAILURE = "new failure"
    MENDED = "mended"
    STILL_FAILING = "still failing"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class Change:
    old: Row
    new: Row
    finding: Finding
    # Of its status and its time. None where there is nothing to judge, as for a job that neither side supports.
    time_verdict: GateStatus | None
    evidence: Evidence | None = None
    # The part of the evidence that decided.
    ratio: TimeRatio | None = None
    figures: Sequence[FigureChange] = ()

    @property
    def verdict(self) -> GateStatus | None:
        verdicts = [own for own in (self.time_verdict, *(figure.verdict for figure in self.figures)) if own]
        return worst(verdicts) if verdicts else None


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
    def verdict(self) -> GateStatus | None:
        """None without a limit."""
        if not self.thresholds:
            return None
        verdicts = [verdict for change in self.changes if (verdict := change.verdict)]
        # A report in NEW that cannot be read is a result that was lost, like a job that newly fails.
        if self.new.unreadable:
            verdicts.append(GateStatus.FAILED)
        if self.old.unreadable or self.unmeasured:
            verdicts.append(GateStatus.INCONCLUSIVE)
        return worst(verdicts)

    @property
    def unmeasured(self) -> list[Figure]:
        """The figures that have a limit, and that no matched job has."""
        seen = {own.figure for change in self.changes for own in change.figures}
        return [figure for figure in self.thresholds.figures if figure not in seen]

    def differences(self) -> dict[str, list[tuple[object, object]]]:
        """Each version and fact of the machine that changed for some job, with its old and new values."""
        found: dict[str, dict[tuple[object, object], None]] = {}
        for change in self.changes:
            old, new = _environment(change.old), _environment(change.new)
            for name in sorted(old.keys() & new.keys()):
                if old[name] != new[name]:
                    found.setdefault(name, {})[old[name], new[name]] = None
        return {name: list(pairs) for name, pairs in found.items()}


def compare(old: Side, new: Side, thresholds: Thresholds) -> Comparison:
    matches = match(old.rows, new.rows)
    changes = [_change(before, after, thresholds) for before, after in matches.pairs]
    return Comparison(thresholds, old, new, changes, matches.only_old, matches.only_new)


def _change(old: Row, new: Row, thresholds: Thresholds) -> Change:
    if old.status != Status.OK or new.status != Status.OK:
        return Change(old, new, *_by_status(old.status, new.status))
    if is_same_measurement(old, new):
        return Change(old, new, Finding.SAME_MEASUREMENT, GateStatus.INCONCLUSIVE)
    figures, limit = list(figure_changes(old, new, thresholds.figures)), thresholds.time
    unclear = None if limit is None else GateStatus.INCONCLUSIVE
    if old.disturbed or new.disturbed:
        return Change(old, new, Finding.DISTURBED, unclear, figures=figures)
    found = evidence(old, new)
    verdict = None if found is None or limit is None else found.judge(limit)
    if found is None or (verdict != GateStatus.FAILED and (has_broken_time(old) or has_broken_time(new))):
        return Change(old, new, Finding.NOT_TIMED, unclear, figures=figures)
    ratio = found.decisive(limit or 0)
    return Change(old, new, _finding(found, ratio, limit or 0), verdict, found, ratio, figures)


def _by_status(old: Status, new: Status) -> tuple[Finding, GateStatus | None]:
    if old == Status.OK:
        return Finding.NEW_FAILURE, GateStatus.FAILED
    if Status.INCOMPLETE in (old, new):
        return Finding.NOT_TIMED, GateStatus.INCONCLUSIVE
    if new == Status.OK:
        return Finding.MENDED, None
    if old == new == Status.UNSUPPORTED:
        return Finding.UNSUPPORTED, None
    return Finding.STILL_FAILING, GateStatus.INCONCLUSIVE


def _finding(found: Evidence, ratio: TimeRatio, limit: float) -> Finding:
    """Where the evidence points both ways, the job is called neither slower nor faster."""
    if ratio.estimate.low > 1:
        overruled = found.paired is not None and ratio.allowance and found.judge(limit) != GateStatus.FAILED
        return Finding.INCONCLUSIVE if overruled else Finding.SLOWER
    if ratio.estimate.high < 1:
        return Finding.FASTER
    return (
        Finding.INCONCLUSIVE if ratio.allowance and found.judge(limit) != GateStatus.PASSED else Finding.NO_CLEAR_CHANGE
    )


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
