"""One row a job: what summary.csv holds, and what every view is built from."""

import functools
import json
import re
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from runner.results.collect import JOB_NAME
from runner.results.metrics import METRICS
from runner.results.report import Report
from runner.schema.launchers import SlurmOptions
from runner.schema.option import leaves, walk
from runner.schema.root import Config

Row = dict[str, Any]
Order = list[tuple[float, str]]

# Column: the config key that it shows.
SETTINGS = {
    "model": "model",
    "task": "task",
    "scenario": "scenario.name",
    "backend": "backend.name",
    "dtype": "backend.dtype",
    "quantization": "backend.quantization",
    "hardware": "hardware.name",
    "threads": "hardware.threads",
    "batch_size": "scenario.input_shapes.batch_size",
    "sequence_length": "scenario.input_shapes.sequence_length",
    "strategy": "scenario.strategy",
    "new_tokens": "scenario.new_tokens",
}
# These are columns only where a row has them.
_OCCASIONAL = ("strategy", "new_tokens")
_OUTCOME = ("status", "stage", "error", "warnings")
_LABELS = ("quantization_method", "compute_dtype", "examples", "ranks", "weights", "baseline", "exporter")
_FREE_FORM = re.compile(r"_(kwargs|config|options|arguments)\.")
_ROWS: weakref.WeakKeyDictionary[Report, tuple[Order, Row]] = weakref.WeakKeyDictionary()


@dataclass
class Table:
    reports: list[Report]
    rows: list[Row]
    # The keys beyond SETTINGS that differ between the rows.
    other_keys: list[str]

    @property
    def columns(self) -> list[str]:
        always = [key for key in SETTINGS if key not in _OCCASIONAL]
        occasional = [key for key in _OCCASIONAL if any(row[key] is not None for row in self.rows)]
        return ["job", *always, *_OUTCOME, *METRICS, *occasional, *_LABELS, *self.other_keys]


def build_table(reports: Iterable[Report]) -> Table:
    ordered = sorted(reports, key=lambda report: _placed_row(report)[0])
    rows = [_placed_row(report)[1] for report in ordered]
    fixed = {"job", *SETTINGS, *_OUTCOME, *METRICS, *_LABELS}
    others = [key for key in dict.fromkeys(key for row in rows for key in row) if key not in fixed]
    return Table(ordered, rows, [key for key in others if _differs(rows, key)])


def _differs(rows: list[Row], key: str) -> bool:
    """An option that only some backends have does not differ for that alone. A free-form key does."""
    free = bool(_FREE_FORM.search(key))
    return len({row.get(key) for row in rows if free or key in row}) > 1


def _placed_row(report: Report) -> tuple[Order, Row]:
    """Kept as long as its report lives: a sweep builds the table anew after each job."""
    if report not in _ROWS:
        row = make_row(report)
        _ROWS[report] = _order(report, row["run"]), row
    return _ROWS[report]


def make_row(report: Report) -> Row:
    config = flatten(report.config)
    row: Row = {"job": report.job, **{column: config.get(key) for column, key in SETTINGS.items()}}
    row["task"] = report.model.get("task") or (None if row["task"] == "auto" else row["task"])
    row["threads"] = report.ran.get("threads") or (None if row["threads"] == -1 else row["threads"])
    if report.shapes or config.get("own_lengths"):
        row["sequence_length"] = report.shapes.get("sequence_length")
    row |= {"status": report.status, "stage": report.stage, "error": report.error}
    row["warnings"] = " | ".join(map(str, report.warnings)) or None
    row |= {name: report.metrics.get(name) for name in METRICS}
    row |= {"weights": report.model.get("weights"), "baseline": config.get("baseline")}
    row["exporter"] = report.export.get("exporter")
    ran = report.ran
    if row["quantization"] == "none":  # The model may have come quantised.
        row["quantization"] = ran.get("quantization", "none")
    row["quantization_method"] = ran.get("quantization_method")
    row["compute_dtype"] = ran.get("kernel_dtype") or ran.get("dtype")
    row["examples"] = report.model.get("examples", {}).get("count")
    row["ranks"] = len(report.ranks) or None
    idle = report.config.get("idle_options") or ()
    row |= {key: value for key, value in config.items() if not _hidden(key) and key not in idle}
    row |= {f"versions.{name}": version for name, version in report.versions.items()}
    if report.machine:
        row["machine.cpu"] = report.machine.get("cpu")
    name = JOB_NAME.fullmatch(str(report.job))
    row["run"] = int(name["run"] or 1) if name else 1
    return row


@functools.cache
def _hidden(key: str) -> bool:
    """Keys that have a column under another name, follow from a preset's name, or cannot change a result."""
    unimportant = [key for key, _, rules in walk(Config(launcher=SlurmOptions())) if not rules.identity]
    implied = ("backend.runtime", "scenario.kind", "launcher.kind", "baseline_backend", "hardware.expects")
    unimportant += ["idle_options", "recipe"]
    return any(f"{key}.".startswith(f"{other}.") for other in (*SETTINGS.values(), *implied, *unimportant))


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value for key, value in leaves(tree)
    }


def _order(report: Report, run: int) -> Order:
    """Like work together, by what was asked for, whatever order the jobs ran in and however they ended."""
    config = flatten(report.config)
    keys: tuple[str, ...] = ("model", "scenario", "hardware", "threads", "sequence_length", "batch_size")
    keys += ("new_tokens", "strategy", "backend")
    quantization = config.get("backend.quantization")
    first = [*(config.get(SETTINGS[key]) for key in keys), "" if quantization == "none" else quantization]
    values = [*first, *(v for k, v in config.items() if not _hidden(k))]
    values += [config.get("backend.dtype"), config.get("baseline"), run]
    return [(value, "") if isinstance(value, int | float) else (0, str(value)) for value in values]
