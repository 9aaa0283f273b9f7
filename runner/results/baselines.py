"""Which rows share a baseline, and what its timings show of the machine's drift."""

import statistics
from collections.abc import Hashable, Mapping

from runner.results.row import Row

_PLACEMENT = tuple(f"hardware.{key}" for key in ("device", "cores", "max_cores", "numa_node", "inter_op_threads"))


def baseline_of(row: Row) -> Hashable | None:
    """Equal for jobs whose baselines did the same work in the same way, so that their speed-ups share a scale."""
    # A CSV does not say what each row's `self` was.
    under_load = row.is_load
    if (row["baseline_latency_p50_ms" if under_load else "speedup"] or 0) <= 0 or (
        row.report.imported and row.baseline == "self"
    ):
        return None
    # A job without a baseline of its own is the baseline.
    versions = row.report.baseline.get("versions") or row.report.versions
    preset = row.report.config.get("baseline_backend") or row.report.config.get("backend") or {}
    # Replicas share out the threads that their baseline has.
    threads = row.report.baseline.get("ran", {}).get("threads") if under_load else row.threads
    others = row.report.model.get("other_fingerprints", {})
    model: str | None
    if row.baseline_model:
        model = others.get("baseline_model") or row.baseline_model
    else:
        model = others.get("reference") or row.report.model.get("fingerprint") or row.model
    return (
        (model, row.task, row.like_work, others.get("inputs"), row.get("no_weights")),
        (threads, row.ranks, *map(row.report.settings.get, _PLACEMENT), repr(row.report.config.get("env") or {})),
        (row.baseline, repr(sorted([item for item in preset.items() if item[1]]))),
        frozenset((versions | {"runner": ""}).items()),
    )


def seen_drift(baselines: Mapping[Row, Hashable | None]) -> float | None:
    """The widest gap between timings of one baseline, or the usual wandering within a job if that is wider."""
    timings: dict[Hashable, list[float]] = {}
    within = []
    for row, baseline in baselines.items():
        if baseline is not None and (latency := row["baseline_latency_p50_ms"] or 0) > 0:
            timings.setdefault(baseline, []).append(latency)
        if row["drift"] is not None:
            within.append(row["drift"])
    gaps = [max(seen) / min(seen) - 1 for seen in timings.values() if len(seen) > 1]
    return max([*gaps, *([statistics.median(within)] if within else [])], default=None)
