"""How values are written for people, in every view."""

import math
import re
import shlex
from typing import Any

from runner.results import metrics
from runner.results.metrics import QUALITY
from runner.results.report import Report
from runner.results.row import SAME, Row
from runner.results.stats.estimate import Estimate
from runner.schema.launchers import ProcessOptions
from runner.status import Status

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")
# These cannot change a figure, so a job's arguments lack them. They can end a job, though. Each with its default.
_LIMITS = {
    "launcher.max_memory": None,
    "launcher.timeout": ProcessOptions.timeout,
    "max_parameters": None,
    "hardware.slurm.time": None,
    "hardware.slurm.memory": None,
}


def plain(value: Any) -> str:
    """One line, with nothing that a terminal would obey."""
    if value is None:
        return ""
    text = str(value).lower() if type(value) is bool else str(value)
    return text if text.isprintable() else _CONTROL.sub(" ", text)


def number(value: Any) -> str:
    """Three significant digits, which is all that a timing has."""
    if type(value) is int:
        return f"{value:,}"
    if not isinstance(value, float) or not math.isfinite(value):
        return plain(value)
    if (size := abs(value)) >= 100 or not size:
        return f"{value:,.0f}"
    return f"{value:.1e}" if size < 1e-3 else f"{value:.{2 - math.floor(math.log10(size))}f}"


def share(value: float) -> str:
    """As a percentage, never rounded up to 100."""
    return f"{math.floor(value * 1e4 + 1e-3) / 100:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_rough(row: Row, name: str) -> bool:
    is_estimated = name in ("energy_j", "co2_g") and row.get("energy_source") == "estimate"
    return is_estimated or metrics.is_rough(name, row.report.metrics)


def metric(row: Row, name: str) -> str:
    return ("~" if is_rough(row, name) else "") + number(row.get(name))


def all_figures(row: Row) -> list[tuple[str, str]]:
    """Each one's label, and its value with its unit."""
    found = [declared for declared in metrics.METRICS.values() if row[declared.name] is not None]
    return [(declared.label, f"{metric(row, declared.name)} {declared.unit}".strip()) for declared in found]


def p95(row: Row) -> str:
    return ("~" if is_rough(row, row.p95_column) else "") + number(row.p95_ms)


def is_random(row: Row) -> bool:
    return "random" in (row.weights or "")


def quantization(row: Row) -> str:
    kind, method = plain(row.quantization), plain(row.quantization_method)
    return kind if kind.endswith(method) else f"{kind} {method.removesuffix(' only')}"


def precision(row: Row) -> str:
    """Such as bfloat16, or int8 dynamic. The rest of a quantised model is in float32, unless this names a dtype."""
    if row.quantization in (None, "none", "unknown"):
        return f"auto: {row.compute_dtype}" if row.dtype == "auto" and row.compute_dtype else plain(row.dtype)
    is_usual = row.dtype in (None, "float32", "unknown", row.quantization)
    return quantization(row) if is_usual else f"{plain(row.dtype)} {quantization(row)}"


def speedup(row: Row) -> str:
    if row["speedup"] is None:
        return ""
    if row.disturbed:
        return "disturbed"
    if found := row.speedup:
        return times(found)
    return "baseline" if row["speedup"] == 1 else f"{row['speedup']:.2f}×"


def times(speedup: Estimate) -> str:
    return f"{speedup.value:.2f}× ({speedup.low:.2f}–{speedup.high:.2f})"


def ranged(found: Estimate) -> str:
    """Such as 69.1 (63.0–75.2)."""
    return (
        f"{number(float(found.value))} ({number(float(found.low))}–{number(float(found.high))})" if found.high else "0"
    )


def capacity(row: Row) -> str:
    return ranged(row.capacity) if row.capacity else number(row["capacity_requests_s"])


def against_baseline(row: Row) -> str:
    if not row.is_rankable or row.speedup is None:
        return ""
    return f"{word} than" if (word := row.direction) else "no clear difference from"


def baseline_name(row: Row) -> str:
    """Such as pytorch, ./old, ./old on pytorch, or itself in ../old-env."""
    preset, model = row.baseline, row.baseline_model
    name = (model or "itself") if preset == "self" else " on ".join(filter(None, (model, preset)))
    return plain(name) + (f" in {plain(python)}" if (python := row.report.baseline.get("python")) else "")


def why_unranked(row: Row) -> str | None:
    """For an ok row without a rank."""
    if row.status != Status.OK:
        return None
    if row.outdated:
        return row.outdated
    if row.disturbed:
        return "disturbed"
    if row.is_simulated:
        return "simulated"
    if row.is_load and not row.rank:
        return "no capacity" if row["capacity_requests_s"] == 0 else "overloaded or failing"
    return None


def ending(row: Row) -> str:
    """Of a row that is not ok. It follows the row's name."""
    stage = f" at {row.stage}" if row.stage else ""
    ended = "ran out of memory" if row.status == Status.OOM else f"ended as {row.status}"
    return f"{ended}{stage}: {row.error or 'see its report.'}"


def answers(row: Row, *, with_figure: bool = True) -> str:
    """Such as "near (cosine 0.993, 40 examples)". A table that has columns for quality leaves that figure out."""
    if row.status != Status.OK:
        return row.status
    if (error := row.largest_error) is None:
        return "unchecked"
    word = "same" if error <= SAME else "near"
    if figure := quality(row):
        count = f", {counted(row.examples, 'example')}" if row.examples else ""
        return f"{word} ({figure}{count})" if with_figure else word
    size = f"{error:.2f}" if error >= 0.01 else f"{error:.0e}".replace("e-0", "e-")
    return f"{word} ({size})" if error else word


def quality(row: Row) -> str | None:
    """The figure that an engineer would quote. On made-up inputs, only a cosine means anything."""
    if not row.examples and (row["cosine_mean"] is None or (row["relative_error"] or 0) <= SAME):
        return None
    for figure in QUALITY:
        if row[figure.name] is not None:
            return f"{figure.word} {number(row[figure.name])}"
    return None if row["agreement"] is None else f"agreement {number(row['agreement'])}"


def command(report: Report, program: str = "python -m runner") -> str | None:
    """The one that runs this job again. None for an imported row."""
    if not isinstance(arguments := report.config.get("arguments"), list):
        return None
    if report.status != Status.OK:
        given = ((key, report.settings.get(key)) for key in _LIMITS)
        arguments = [*arguments, *(f"{key}={value}" for key, value in given if value not in (None, _LIMITS[key]))]
    return f"{program} {shlex.join(map(plain, arguments))}"
