"""What two runs of one job show about its time, and what that means for a limit."""

from dataclasses import dataclass
from enum import StrEnum

from runner.results.report import Report
from runner.results.stats.estimate import Estimate, Verdict, exceeds, gate, worst
from runner.results.verdicts import drift
from runner.results.verdicts.work import is_load, load_speed, machine_of, raw_speed, speedup_of


class Basis(StrEnum):
    SPEEDUP = "speed-up"
    LATENCY = "latency"


@dataclass(frozen=True)
class TimeRatio:
    """New time over old."""

    basis: Basis
    estimate: Estimate
    # The fixed share that stands in for an interval. None for a speed-up.
    allowance: float | None = None

    def judge(self, threshold: float, *, unchanged: bool = False) -> Verdict:
        """An allowance is wider than most limits, so an `unchanged` job passes on its figure alone."""
        if unchanged and self.allowance and not exceeds(self.estimate.value, 1 + threshold):
            return Verdict.PASSED
        return gate(self.estimate, threshold)

    def widened(self, factor: float) -> "TimeRatio":
        allowance = factor * (self.allowance or 0)
        return TimeRatio(self.basis, Estimate.allowing(self.estimate.value, allowance), allowance)


@dataclass(frozen=True)
class Evidence:
    latency: TimeRatio
    # From the two speed-ups, where they share a baseline.
    paired: TimeRatio | None
    # Whether the weights, the examples, the libraries and the processor are all as they were.
    unchanged: bool

    def judge(self, threshold: float) -> Verdict:
        """Speed-ups are precise, but blind to a slowdown that the baseline shares. The latency catches that."""
        if self.paired is None:
            return self.latency.judge(threshold, unchanged=self.unchanged)
        verdicts = [self.paired.judge(threshold)]
        if gate(self.latency.estimate, threshold) == Verdict.FAILED:
            far_beyond = self.latency.widened(1.5).judge(threshold) == Verdict.FAILED
            verdicts.append(Verdict.FAILED if far_beyond else Verdict.INCONCLUSIVE)
        return worst(verdicts)

    def decisive(self, threshold: float) -> TimeRatio:
        """The ratio to show."""
        if self.paired is None:
            return self.latency
        rose = gate(self.latency.estimate, threshold) == Verdict.FAILED
        return self.latency if rose and self.paired.judge(threshold) != Verdict.FAILED else self.paired


def evidence(old: Report, new: Report) -> Evidence | None:
    """None if they have no time in common. Nothing here depends on any other job."""
    if is_load(old.row) and is_load(new.row):
        if not (speed := load_speed(old.row)):
            return None
        return Evidence(unpaired(speed / (load_speed(new.row) or speed / 1000)), None, is_unchanged(old, new))
    ratios = (ratio_of(old, new, name) for name in ("latency_p50_ms", "latency_mean_ms"))
    if (raw := next(filter(None, ratios), None)) is None:
        before, after = raw_speed(old.row), raw_speed(new.row)
        if not (before and after):
            return None
        raw = before / after
    return Evidence(unpaired(raw), _paired(old, new), is_unchanged(old, new))


def unpaired(ratio: float) -> TimeRatio:
    """A ratio of latencies that were timed at different moments."""
    return TimeRatio(Basis.LATENCY, Estimate.allowing(ratio, drift.BETWEEN_SWEEPS), drift.BETWEEN_SWEEPS)


def ratio_of(old: Report, new: Report, column: str) -> float | None:
    before, after = old.row[column] or 0, new.row[column] or 0
    return after / before if before > 0 and after > 0 else None


def is_unchanged(old: Report, new: Report) -> bool:
    """A CSV records too little to tell."""
    before, after = (
        (
            [report.model.get("fingerprint"), report.model.get("other_fingerprints", {}), report.versions],
            [machine_of(report), report.machine.get("cpus"), report.row["threads"], report.row["compute_dtype"]],
        )
        for report in (old, new)
    )
    return before == after and not (old.imported or new.imported)


def has_broken_time(report: Report) -> bool:
    """A report's NaN is read as null. Its other figures can still show a slowdown, but cannot rule one out."""
    metrics = report.metrics
    if any(name in metrics and (metrics[name] or 0) <= 0 for name in ("latency_p50_ms", "latency_mean_ms")):
        return True
    return bool(metrics.get("speedup_low") or metrics.get("speedup_high")) and speedup_of(report.row) is None


def _paired(old: Report, new: Report) -> TimeRatio | None:
    before, after = speedup_of(old.row), speedup_of(new.row)
    if before and after and (baseline := drift.baseline_of(old)) is not None and baseline == drift.baseline_of(new):
        return TimeRatio(Basis.SPEEDUP, before / after)
    return None
