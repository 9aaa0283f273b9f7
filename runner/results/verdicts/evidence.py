"""What two runs of one job show about its time, and what that means for a limit."""

from dataclasses import dataclass
from enum import StrEnum

from runner.results import noise
from runner.results.baselines import baseline_of
from runner.results.row import Row
from runner.results.stats.estimate import Estimate, GateStatus, exceeds, gate, worst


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
        verdicts = [self.paired.judge(threshold)]
        if gate(self.latency.estimate, threshold) == GateStatus.FAILED:
            far_beyond = self.latency.widened(noise.OVERRULING_FACTOR).judge(threshold) == GateStatus.FAILED
            verdicts.append(GateStatus.FAILED if far_beyond else GateStatus.INCONCLUSIVE)
        return worst(verdicts)

    def decisive(self, threshold: float) -> TimeRatio:
        """The ratio to show."""
        if self.paired is None:
            return self.latency
        rose = gate(self.latency.estimate, threshold) == GateStatus.FAILED
        return self.latency if rose and self.paired.judge(threshold) != GateStatus.FAILED else self.paired


def evidence(old: Row, new: Row) -> Evidence | None:
    """None if they have no time in common. Nothing here depends on any other job."""
    if old.is_load and new.is_load:
        if not (speed := old.load_speed):
            return None
        return Evidence(unpaired(speed / (new.load_speed or speed / 1000)), None, is_unchanged(old, new))
    ratios = (ratio_of(old, new, name) for name in ("latency_p50_ms", "latency_mean_ms"))
    if (raw := next(filter(None, ratios), None)) is None:
        before, after = old.raw_speed, new.raw_speed
        if not (before and after):
            return None
        raw = before / after
    return Evidence(unpaired(raw), _paired(old, new), is_unchanged(old, new))


def unpaired(ratio: float) -> TimeRatio:
    """A ratio of latencies that were timed at different moments."""
    return TimeRatio(Basis.LATENCY, Estimate.allowing(ratio, noise.BETWEEN_SWEEPS), noise.BETWEEN_SWEEPS)


def ratio_of(old: Row, new: Row, column: str) -> float | None:
    before, after = old[column] or 0, new[column] or 0
    return after / before if before > 0 and after > 0 else None


def is_unchanged(old: Row, new: Row) -> bool:
    """A CSV records too little to tell."""
    before, after = (
        (
            [row.report.model.get("fingerprint"), row.report.model.get("other_fingerprints", {}), row.report.versions],
            [row.processor, row.report.machine.get("cpus"), row.threads, row.compute_dtype],
        )
        for row in (old, new)
    )
    return before == after and not (old.report.imported or new.report.imported)


def has_broken_time(row: Row) -> bool:
    """A report's NaN is read as null. Its other figures can still show a slowdown, but cannot rule one out."""
    metrics = row.report.metrics
    if any(name in metrics and (metrics[name] or 0) <= 0 for name in ("latency_p50_ms", "latency_mean_ms")):
        return True
    return bool(metrics.get("speedup_low") or metrics.get("speedup_high")) and row.speedup is None


def _paired(old: Row, new: Row) -> TimeRatio | None:
    before, after = old.speedup, new.speedup
    if before and after and (baseline := baseline_of(old)) is not None and baseline == baseline_of(new):
        return TimeRatio(Basis.SPEEDUP, before / after)
    return None
