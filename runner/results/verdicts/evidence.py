"""What two runs of one job show about its time, and what that means for a limit."""

from dataclasses import dataclass
from enum import StrEnum

from runner.results import noise
from runner.results.baselines import baseline_of
from runner.results.row import Row
from runner.results.stats.estimate import Estimate, GateStatus, exceeds, gate, worst


class Basis(StrEnum):
    # The two took turns in one run.
    TURNS = "turns"
    # Of two stored runs.
    SPEEDUP = "speed-up"
    LATENCY = "latency"


@dataclass(frozen=True)
class TimeRatio:
    """New time over old."""

    basis: Basis
    estimate: Estimate
    # The fixed share that stands in for an interval. None where one was measured.
    allowance: float | None = None

    def judge(self, threshold: float, *, unchanged: bool = False) -> GateStatus:
        """An allowance is wider than most limits, so an `unchanged` job passes on its figure alone."""
        if unchanged and self.allowance and not exceeds(self.estimate.value, 1 + threshold):
            return GateStatus.PASSED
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

    def judge(self, threshold: float) -> GateStatus:
        """Speed-ups are precise, but blind to a slowdown that the baseline shares. The latency catches that."""
        if self.paired is None:
            return self.latency.judge(threshold, unchanged=self.unchanged)
        statuses = [self.paired.judge(threshold)]
        if self.latency.judge(threshold) == GateStatus.FAILED:
            far_beyond = self.latency.widened(noise.OVERRULING_FACTOR).judge(threshold) == GateStatus.FAILED
            statuses.append(GateStatus.FAILED if far_beyond else GateStatus.INCONCLUSIVE)
        return worst(statuses)

    def decisive(self, threshold: float) -> TimeRatio:
        """The ratio to show."""
        if self.paired is None:
            return self.latency
        rose = self.latency.judge(threshold) == GateStatus.FAILED
        return self.latency if rose and self.paired.judge(threshold) != GateStatus.FAILED else self.paired


def evidence(old: Row, new: Row) -> Evidence | None:
    """None if they have no time in common. Nothing here depends on any other job."""
    if (ratio := _time_ratio(old, new)) is None:
        return None
    paired = None if old.is_load and new.is_load else _paired(old, new)
    return Evidence(unpaired(ratio), paired, is_unchanged(old, new))


def unpaired(ratio: float) -> TimeRatio:
    """A ratio of latencies that were timed at different moments."""
    return TimeRatio(Basis.LATENCY, Estimate.allowing(ratio, noise.BETWEEN_SWEEPS), noise.BETWEEN_SWEEPS)


def ratio_of(old: Row, new: Row, column: str) -> float | None:
    before, after = old[column] or 0, new[column] or 0
    return after / before if before > 0 and after > 0 else None


def is_unchanged(old: Row, new: Row) -> bool:
    """A CSV records too little to tell."""
    return not (old.report.imported or new.report.imported) and _circumstances(old) == _circumstances(new)


def has_broken_time(row: Row) -> bool:
    """A report's NaN is read as null. Its other figures can still show a slowdown, but cannot rule one out."""
    metrics = row.report.metrics
    if any(name in metrics and (metrics[name] or 0) <= 0 for name in ("latency_p50_ms", "latency_mean_ms")):
        return True
    return bool(metrics.get("speedup_low") or metrics.get("speedup_high")) and row.speedup is None


def _circumstances(row: Row) -> tuple[object, ...]:
    report = row.report
    files = report.model.get("fingerprint"), report.model.get("other_fingerprints", {})
    return files, report.versions, row.processor, report.machine.get("cpus"), row.threads, row.compute_dtype


def _time_ratio(old: Row, new: Row) -> float | None:
    if old.is_load and new.is_load:
        # A job that no longer serves anything counts as a thousand times slower.
        return old.load_speed / (new.load_speed or old.load_speed / 1000) if old.load_speed else None
    latency = ratio_of(old, new, "latency_p50_ms") or ratio_of(old, new, "latency_mean_ms")
    if latency is None and old.raw_speed and new.raw_speed:
        return old.raw_speed / new.raw_speed
    return latency


def _paired(old: Row, new: Row) -> TimeRatio | None:
    before, after = old.speedup, new.speedup
    if before and after and (baseline := baseline_of(old)) is not None and baseline == baseline_of(new):
        return TimeRatio(Basis.SPEEDUP, before / after)
    return None
