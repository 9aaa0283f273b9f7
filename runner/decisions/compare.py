"""What changed between two runs of the same jobs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.decisions import drift
from runner.decisions.work import latency_ms, machine_of, throughput
from runner.results.report import Report
from runner.results.table import SETTINGS, Table, is_hidden
from runner.stats.estimate import Estimate, verdict
from runner.status import Status

# These say how long, against what or under which label a job was measured, and not which job it is.
_NOT_THE_JOB = re.compile(
    r"tag|revision|baseline\w*|check|tolerance|save_model|profile|nvtx|folder|run|(versions|machine)\..+"
    r"|launcher\.(name|start_method)|hardware\.(isolation|watts_per_core|carbon_intensity|slurm\..+)"
    r"|scenario\.(warmup_runs|iterations|duration|max_duration|target_error|memory|energy|keep_graphs)"
)


@dataclass
class Change:
    old: Report
    new: Report
    # slower, faster, no clear change, inconclusive, new failure, mended, still failing or not timed
    verdict: str
    # The time of a call, new over old.
    ratio: Estimate | None = None
    # Why the paired speed-ups could not be used; None if they were.
    unpaired: str | None = None

    def is_regression(self, threshold: float) -> bool:
        slower = self.verdict == "slower" and self.ratio is not None and self.ratio.value - 1 > threshold
        return slower or self.verdict == "new failure"


@dataclass
class Comparison:
    changes: list[Change]
    # What an unpaired change must exceed.
    drift: float
    only_old: list[Report] = field(default_factory=list)
    only_new: list[Report] = field(default_factory=list)

    def differences(self) -> dict[str, list[tuple[object, object]]]:
        """Each version and fact of the machine that changed for some job, with its old and new values."""
        found: dict[str, dict[tuple[object, object], None]] = {}
        for change in self.changes:
            old, new = _surroundings(change.old), _surroundings(change.new)
            for name in sorted(old.keys() & new.keys()):
                if old[name] != new[name]:
                    found.setdefault(name, {})[old[name], new[name]] = None
        return {name: list(pairs) for name, pairs in found.items()}


def compare(old: Table, new: Table) -> Comparison:
    # An option that one side lacks came with a later release, or was left out of a CSV.
    keys = sorted(_job_keys(old.reports) & _job_keys(new.reports))
    # A CSV has the task, threads and length that were found, where a config may leave them open.
    as_found = any(report.imported for report in (*old.reports, *new.reports))
    before, after = (_by_job(table.reports, keys, as_found) for table in (old, new))
    allowed = max(drift.BETWEEN_SWEEPS, drift.seen_drift([*old.reports, *new.reports]) or 0)
    return Comparison(
        [_change(before[key], report, allowed) for key, report in after.items() if key in before],
        allowed,
        [report for key, report in before.items() if key not in after],
        [report for key, report in after.items() if key not in before],
    )


def latest_runs(reports: list[Report]) -> list[Report]:
    """Leaves out the rows that a later run of the same job, on the same machine and under the same tag, replaces."""
    runs: dict[tuple[object, ...], Report] = {}
    keys = sorted({*_job_keys(reports), "tag", "revision", "experiment"})
    for report in _oldest_first(reports):
        own = id(report) if report.imported else machine_of(report)
        runs[(*map(report.settings.get, keys), own)] = report
    kept = set(runs.values())
    return [report for report in reports if report in kept]


def paired_ratio(one: Report, other: Report) -> Estimate | None:
    """How many times as fast `one` is, by their speed-ups. None unless they share a baseline."""
    if (baseline := drift.baseline_of(one)) is None or baseline != drift.baseline_of(other):
        return None
    ratio = _speedup(one) / _speedup(other)
    return ratio if ratio.margin else None


def _speedup(report: Report) -> Estimate:
    """The baseline itself has no interval: its speed-up is 1 by definition."""
    value, low, high = (report.row[name] for name in ("speedup", "speedup_low", "speedup_high"))
    return Estimate(value, low, high) if 0 < (low or 0) <= (high or 0) else Estimate.around(value or 1, 0)


def _change(old: Report, new: Report, allowed: float) -> Change:
    if old.status != Status.OK or new.status != Status.OK:
        verdicts = {(True, False): "new failure", (False, True): "mended", (False, False): "still failing"}
        return Change(old, new, verdicts[old.status == Status.OK, new.status == Status.OK])
    if _speedup(old).margin and _speedup(new).margin and (ratio := paired_ratio(old, new)):
        return Change(old, new, _direction(ratio) or "no clear change", ratio)
    if (value := _time_ratio(old, new)) is None:
        return Change(old, new, "not timed")
    ratio = Estimate(value, value / (1 + allowed), value * (1 + allowed))
    return Change(old, new, _direction(ratio) or "inconclusive", ratio, _why_unpaired(old, new))


def _direction(times: Estimate) -> str | None:
    return verdict(1 / times.high, 1 / times.low)


def _time_ratio(old: Report, new: Report) -> float | None:
    if (before := latency_ms(old.row)) and (after := latency_ms(new.row)):
        return after / before
    before, after = throughput(old.row)[0], throughput(new.row)[0]
    return before / after if before and after else None


def _why_unpaired(old: Report, new: Report) -> str:
    if not (_speedup(old).margin and _speedup(new).margin):
        return "it was timed alone"
    if old.model.get("fingerprint") != new.model.get("fingerprint"):
        return "the model changed"
    same_machine = (machine_of(old), old.row["threads"]) == (machine_of(new), new.row["threads"])
    return "the baseline changed" if same_machine else "the machine changed"


def _job_keys(reports: Iterable[Report]) -> set[str]:
    keys = {key for layout in {tuple(report.settings) for report in reports} for key in layout}
    own = {key for key in keys if not is_hidden(key) and not _NOT_THE_JOB.fullmatch(key)}
    return own | (keys & set(SETTINGS.values()))


def _by_job(reports: list[Report], keys: list[str], as_found: bool) -> dict[tuple[object, ...], Report]:
    def identity(report: Report) -> tuple[object, ...]:
        found = {key: report.row[column] for column, key in SETTINGS.items()} if as_found else {}
        return tuple(found.get(key, report.settings.get(key)) for key in keys)

    latest = {identity(report): report for report in _oldest_first(reports)}
    return {key: report for report in reports if latest[key := identity(report)] is report}


def _oldest_first(reports: Iterable[Report]) -> list[Report]:
    return sorted(reports, key=lambda report: (report.finished_at or "", report.row["run"]))


def _surroundings(report: Report) -> dict[str, object]:
    machine = {name: report.machine.get(name) for name in ("host", "cpu", "cpus", "system")}
    machine |= {
        "gpus": ", ".join(map(str, report.machine.get("gpus") or ())) or None,
        "threads": report.ran.get("threads"),
    }
    versions = {
        key.removeprefix("versions."): value for key, value in report.row.items() if key.startswith("versions.")
    }
    weights = {"weights": (report.model.get("fingerprint") or "")[:12] or None}
    return {name: value for name, value in (versions | machine | weights).items() if value is not None}
