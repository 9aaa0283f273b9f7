"""Made-up reports, for tests of what reads them."""

import copy
import dataclasses
import functools
from pathlib import Path

from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.results.report import Report
from runner.results.row import make_row
from tests.support.running import write

METRICS = {
    "latency_p50_ms": 10.0,
    "latency_p95_ms": 12.5,
    "samples": 700,
    "throughput_samples_s": 200.0,
    "peak_memory_mib": 50.0,
    "process_memory_mib": 850.0,
    "relative_error": 2e-7,
}


@functools.cache
def _configs(arguments):
    return expand(arguments, Presets(), sweeping=True)


def made_up(*arguments, metrics=None, **fields):
    usual = {"status": "ok", "stage": None, "error": None, "metrics": METRICS | (metrics or {})}
    return [
        Report(job_name(config), dataclasses.asdict(config), **copy.deepcopy(usual | fields))
        for config in _configs(arguments)
    ]


def timed_row(*arguments, **options):
    return make_row(timed(*arguments, **options))


def store(reports, folder="out"):
    return [write(Path(folder, report.job, "report.json"), report.to_json()) for report in reports]


def timed(*arguments, ms=10.0, speedup=None, reach=0.02, baseline_ms=None, metrics=None, run=1, also=None, **fields):
    """One job that took `ms` a call. With `speedup` it was paired, and is known to within `reach`.

    `also` has config keys that are stored as they are.
    """
    [report] = made_up(*arguments, **fields)
    report.config.update(also or {})
    rows = report.config["scenario"]["input_shapes"]["batch_size"]
    figures = METRICS | {"latency_p50_ms": ms, "latency_mean_ms": ms, "latency_p95_ms": 1.25 * ms}
    figures["throughput_samples_s"] = rows * 1e3 / ms
    paired = speedup and report.config["baseline_backend"]
    if speedup:
        figures |= {"speedup": speedup, "baseline_latency_p50_ms": baseline_ms or ms * speedup}
    if paired:
        figures |= {"speedup_low": speedup / (1 + reach), "speedup_high": speedup * (1 + reach)}
    return dataclasses.replace(
        report,
        job=report.job if run == 1 else f"{report.job}-{run}",
        metrics=figures | (metrics or {}) if report.status in ("ok", "mismatch") else {},
        distribution=[ms * share for share in (0.8, 0.9, 0.95, 1, 1.1, 1.25, 2)],
        versions=report.versions or {"torch": "2.0"},
        baseline=report.baseline or ({"versions": {"torch": "2.0"}} if paired else {}),
    )
