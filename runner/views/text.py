"""How values are written for people, in every view."""

import functools
import math
import re
import shlex
from typing import Any

from runner.decisions.work import SAME
from runner.results.metrics import is_rough
from runner.results.report import Report, Row
from runner.stats.estimate import verdict
from runner.status import Status

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")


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


def metric(row: Row, name: str) -> str:
    rough = is_rough(name, row) or (name in ("energy_j", "co2_g") and row.get("energy_source") == "estimate")
    return ("~" if rough else "") + number(row.get(name))


def quantization(row: Row) -> str:
    kind, method = plain(row["quantization"]), plain(row["quantization_method"])
    return kind if kind.endswith(method) else f"{kind} {method.removesuffix(' only')}"


def speedup(row: Row) -> str:
    if row.get("speedup") is None:
        return ""
    if row.get("speedup_low") is None or row.get("speedup_high") is None:
        return "baseline"
    return f"{row['speedup']:.2f}× ({row['speedup_low']:.2f}–{row['speedup_high']:.2f})"


def against_baseline(row: Row) -> str:
    if row["status"] != Status.OK or row.get("speedup_low") is None:
        return ""
    word = verdict(row["speedup_low"], row["speedup_high"])
    return f"{word} than" if word else "no clear difference from"


def answers(row: Row) -> str:
    if row["status"] != Status.OK:
        return row["status"]
    error = row.get("relative_error") if row["checked"] else None
    if not (error := error if error is None else max(error, row.get("dynamic_relative_error") or 0)):
        return "unchecked" if error is None else "same"
    size = f"{error:.2f}" if error >= 0.01 else f"{error:.0e}".replace("e-0", "e-")
    return f"{'same' if error <= SAME else 'near'} ({size})"


def command(report: Report) -> str | None:
    """The one that runs this job again. None for an imported row."""
    arguments = report.config.get("arguments")
    return f"python -m runner {' '.join(map(_quoted, map(str, arguments)))}" if isinstance(arguments, list) else None


@functools.lru_cache(1024)
def _quoted(argument: str) -> str:
    return shlex.quote(plain(argument))
