"""How far the machine's speed wandered, which bounds what unpaired rows can show."""

import statistics
from collections.abc import Hashable, Mapping

from runner.results.report import Report
from runner.results.verdicts.work import is_load, like_work

# Allowances. Identical workers that ran one after the other on a shared machine differed by 14% on average. On a steady
# one, two processes of one model still differ by up to 5%.
BETWEEN_PROCESSES = 0.05
WITHIN_A_SWEEP = 0.14
# The slowest of 40 equal jobs on a shared machine took 50% longer than the fastest, so about one pair of them in a
# hundred is further apart than this allowance and a limit of 5%.
BETWEEN_SWEEPS = 0.30

_PLACEMENT = tuple(f"hardware.{key}" for key in ("device", "cores", "max_cores", "numa_node", "inter_op_threads"))


def baseline_of(report: Report, work: Hashable | None = None) -> Hashable | None:
    """Equal for jobs whose baselines did the same work in the same way, so that their speed-ups share a scale.

    `work` may stand for `like_work(report)`, where the caller has that already.
    """
    row = report.row
    # A CSV does not say what each row's `self` was.
    under_load = is_load(row)
    if (row["baseline_latency_p50_ms" if under_load else "speedup"] or 0) <= 0 or (
        report.imported and row["baseline"] == "self"
    ):
        return None
    # A job without a baseline of its own is the baseline.
    versions = report.baseline.get("versions") or report.versions
    preset = report.config.get("baseline_backend") or report.config.get("backend") or {}
    # Replicas share out the threads that their baseline has.
    threads = report.baseline.get("ran", {}).get("threads") if under_load else row["threads"]
    others = report.model.get("other_fingerprints", {})
    if row["baseline_model"]:
        model = others.get("baseline_model") or row["baseline_model"]
    else:
        model = others.get("reference") or report.model.get("fingerprint") or row["model"]
    return (
        (model, row["task"], like_work(report) if work is None else work, others.get("inputs"), row.get("no_weights")),
        (threads, row["ranks"], *map(report.settings.get, _PLACEMENT), repr(report.config.get("env") or {})),
        (row["baseline"], repr(sorted([item for item in preset.items() if item[1]]))),
        frozenset((versions | {"runner": ""}).items()),
    )


def seen_drift(baselines: Mapping[Report, Hashable | None]) -> float | None:
    """The widest gap between timings of one baseline, or the usual wandering within a job if that is wider."""
    timings: dict[Hashable, list[float]] = {}
    within = []
    for report, baseline in baselines.items():
        if baseline is not None and (latency := report.row["baseline_latency_p50_ms"] or 0) > 0:
            timings.setdefault(baseline, []).append(latency)
        if report.row["drift"] is not None:
            within.append(report.row["drift"])
    gaps = [max(seen) / min(seen) - 1 for seen in timings.values() if len(seen) > 1]
    return max([*gaps, *([statistics.median(within)] if within else [])], default=None)
