"""The report that stands for an imported row."""

import dataclasses
from pathlib import Path
from typing import Any

from runner.codec import JsonObject
from runner.results.report import Metrics, Report
from runner.results.warnings import JobWarning, WarningKind
from runner.status import Status

UNCHECKED = JobWarning(WarningKind.IMPORTED, "Imported, so its answers are unchecked.", "Run it here to check them.")


def imported(path: Path, job: str, settings: JsonObject, metrics: Metrics, **fields: Any) -> Report:
    """`settings` are by their dotted keys, which a table reads as it does nested ones. `fields` are the report's."""
    config = {key: value for key, value in settings.items() if value is not None}
    metrics = {name: value for name, value in metrics.items() if value is not None}
    fields["imported"] = {"source": path.name, **fields.get("imported", {})}
    return dataclasses.replace(Report(job, config, Status.OK, None, None, [UNCHECKED], metrics), **fields)


def hardware_name(device: str | None, cpu: str | None, gpus: list[str]) -> str | None:
    if on_gpu(device):
        return gpus[0] if gpus else "cuda"
    return (cpu or "").strip() or device


def on_gpu(device: str | None) -> bool:
    return (device or "").lower().startswith(("cuda", "gpu"))


def strategy(do_sample: object, num_beams: object) -> str:
    if isinstance(num_beams, int) and num_beams > 1:
        return "beam"
    return "sample" if do_sample else "greedy"


def mib(megabytes: Any) -> float | None:
    """optimum-benchmark's MB are millions of bytes."""
    return None if megabytes is None else float(megabytes) * 1e6 / 2**20
