"""Made-up reports, for tests of what reads them."""

import dataclasses
from pathlib import Path

from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.results.report import Report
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


def made_up(*arguments, metrics=None, **fields):
    reports = []
    for config in expand(arguments, Presets(), sweeping=True):
        report = Report(
            job_name(config), dataclasses.asdict(config), "ok", None, None, metrics=METRICS | (metrics or {})
        )
        reports.append(dataclasses.replace(report, **fields))
    return reports


def store(reports, folder="out"):
    return [write(Path(folder, report.job, "report.json"), report.to_json()) for report in reports]
