"""How far the machine's speed wandered, which bounds what unpaired rows can show."""

import statistics
from collections.abc import Iterable

from runner.decisions.work import machine_of, workload
from runner.files import digest
from runner.results.report import Report

# Identical workers that ran one after the other on a shared machine differed by 14% on average and by 25% at worst.
WITHIN_A_SWEEP = 0.14
BETWEEN_SWEEPS = 0.25


def baseline_of(report: Report) -> str | None:
    """Equal for jobs whose baselines did the same work in the same way, so that their speed-ups share a scale."""
    row = report.row
    if (row["speedup"] or 0) <= 0:
        return None
    # A job without a baseline of its own is the baseline.
    versions = report.baseline.get("versions") or report.versions
    preset = report.config.get("baseline_backend") or report.config.get("backend") or {}
    model = report.model.get("other_fingerprints", {}).get("reference") or report.model.get("fingerprint")
    return digest(
        [
            [model or row["model"], row["task"], repr(workload(row)), row["batch_size"]],
            [report.model.get("other_fingerprints", {}).get("inputs"), row.get("no_weights")],
            [row["hardware"], machine_of(report), row["threads"], row["ranks"]],
            [row["baseline"], {key: value for key, value in preset.items() if value}],
            {name: version for name, version in versions.items() if name != "runner"},
        ]
    )


def seen_drift(reports: Iterable[Report]) -> float | None:
    """The widest gap between timings of one baseline, or the usual wandering within a job if that is wider."""
    timings: dict[str, list[float]] = {}
    within = []
    for report in reports:
        if (latency := report.row["baseline_latency_p50_ms"]) and (baseline := baseline_of(report)):
            timings.setdefault(baseline, []).append(latency)
        if report.row["drift"] is not None:
            within.append(report.row["drift"])
    gaps = [max(seen) / min(seen) - 1 for seen in timings.values() if len(seen) > 1]
    return max([*gaps, *([statistics.median(within)] if within else [])], default=None)
