"""The report that stands for an imported row."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.results.report import Caution, Report

UNCHECKED = Caution("imported", "Imported, so its answers are unchecked.", "Run it here to check them.")


def imported(path: Path, job: str, settings: dict[str, Any], metrics: dict[str, Any], **fields: Any) -> Report:
    """`settings` are by their dotted keys, which a table reads as it does nested ones."""
    report = Report(job, {key: value for key, value in settings.items() if value is not None}, "ok", None, None)
    report.metrics = {name: value for name, value in metrics.items() if value is not None}
    report.imported, report.warnings = {"source": path.name}, [UNCHECKED]
    vars(report).update(fields)
    return report


def hardware_name(device: str | None, cpu: str | None, gpus: list[str]) -> str | None:
    return (gpus[0] if gpus else "cuda") if on_gpu(device) else (cpu or "").strip() or device


def on_gpu(device: str | None) -> bool:
    return (device or "").lower().startswith(("cuda", "gpu"))


def quantization(option: Callable[[str], object]) -> str:
    """`option` looks up one of the backend's options."""
    eight_bits = any(map(option, ("quantization", "auto_quantization", "load_in_8bit")))
    unnamed = "int4" if option("load_in_4bit") else "int8" if eight_bits else "none"
    return str(option("quantization_scheme") or unnamed).lower()


def strategy(do_sample: object, num_beams: object) -> str:
    return "beam" if isinstance(num_beams, int) and num_beams > 1 else "sample" if do_sample else "greedy"


def mib(megabytes: Any) -> float | None:
    """optimum-benchmark's MB are millions of bytes."""
    return None if megabytes is None else float(megabytes) * 1e6 / 2**20
