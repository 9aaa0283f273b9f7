"""Our own summary.csv, with any of its columns."""

import re
from typing import Any

from runner.results.importers.headings import is_key, read_heading
from runner.results.importers.rows import UNCHECKED, imported
from runner.results.importers.sheet import Line, Sheet
from runner.results.metrics import METRICS
from runner.results.report import Report, UnreadableReport
from runner.results.table import LABELS, OUTCOME, SETTINGS, STANDING
from runner.results.warnings import JobWarning, WarningKind
from runner.status import Stage, Status

_WHOLE = ("threads", "batch_size", "sequence_length", "new_tokens", "examples", "ranks")
_COUNTS = ("samples", "nodes", "trainable_parameters")
_FIGURES = [name for name in METRICS if not name.endswith("_source")]
_KNOWN = {"job", "score", *SETTINGS, *OUTCOME, *METRICS, *STANDING, *LABELS}
_SIGNED = ("drift", "compile_s", "first_loss", "last_loss", "cosine_mean", "cosine_min")
_SHARES = re.compile(r".*(agreement|accuracy|f1|_at_10|equal_tokens)")
# A word in a heading, and the metrics that such a column may mean.
_SPEEDS = {
    "latency": ("latency_p50_ms", "latency_mean_ms", "latency_p90_ms", "latency_p95_ms", "latency_p99_ms"),
    "throughput": ("throughput_samples_s", "output_tokens_s", "decode_tokens_s"),
}
# These mean the same in any letter case.
_WORDS = ("scenario", "strategy", "dtype", "quantization")


def is_header(names: list[str]) -> bool:
    known = {heading.metric if (heading := read_heading(name)) else name for name in names}
    known &= {"job", "status", *SETTINGS, *METRICS}
    return len(known) > 1 and bool(
        known & {"backend", "status", *METRICS} - {"accuracy", "samples", "perplexity", "f1", "wer"}
    )


def read(sheet: Sheet) -> list[Report]:
    columns = _metric_columns(sheet)
    sheet.expect_numbers([*(column for name, column in columns.items() if name in _FIGURES), *_WHOLE, "score"])
    return [_report(line, number, columns) for number, line in enumerate(sheet.lines, 1)]


def _metric_columns(sheet: Sheet) -> dict[str, str]:
    """The column that holds each metric. A speed that would be left out is refused."""
    columns = {heading.metric: name for name in sheet.spellings if (heading := read_heading(name))}
    columns |= {name: name for name in sheet.spellings if name in METRICS}
    for word, examples in _SPEEDS.items():
        unread = [name for name in sheet.spellings if word in name and not (is_key(name) or read_heading(name))]
        if unread and not columns.keys() & examples:
            raise UnreadableReport(
                f"{sheet.path}: the column {sheet.spellings[unread[0]]!r} does not say which figure it is, or in "
                f"which unit. Name it like {' or '.join(examples[:2])}."
            )
    return columns


def _report(line: Line, number: int, columns: dict[str, str]) -> Report:
    sheet = line.sheet
    settings = {key: _cell(line, column) for column, key in SETTINGS.items()}
    own = {
        name: spelt for name, spelt in sheet.spellings.items() if name not in _KNOWN and name not in columns.values()
    }
    # A figure that a flat file had, by its unit in brackets.
    figures = {spelt: line.value(name) for name, spelt in own.items() if name.endswith(")")}
    settings |= {
        name if name in ("tag", "folder", "run") else spelt: line.text(name)
        if name == "tag" or name.startswith(("meta.", "env."))
        else line.value(name)
        for name, spelt in own.items()
        if spelt not in figures
    }
    metrics = {name: _figure(line, name, column) for name, column in columns.items()}
    labels = {name: _cell(line, name) for name in LABELS if name not in ("checked", "source")}
    labels["outdated"] = line.text("outdated")
    score = line.number("score", percent=1)
    warned = (line.text("warnings") or "").replace(str(UNCHECKED), "").strip(" |")
    if (status := (line.text("status") or Status.OK).lower()) not in list(Status):
        raise line.fault(f"status is {status!r}. Use one of {', '.join(Status)}")
    return imported(
        sheet.path,
        line.text("job") or f"{sheet.path.stem}-{number}",
        settings,
        metrics,
        imported={"cells": labels | {"score": score and float(score)}, "figures": figures, "file": str(sheet.path)},
        disturbed=(line.text("disturbed") or "false").lower() not in ("false", "0", "no"),
        warnings=[UNCHECKED, *([JobWarning(WarningKind.IMPORTED_WARNINGS, warned, "")] if warned else [])],
        status=Status(status),
        stage=None if status == Status.OK else Stage(line.text("stage") or Stage.IMPORT),
        error=None if status == Status.OK else line.text("error") or "The file gives no reason.",
    )


def _cell(line: Line, column: str) -> Any:
    if column in _WHOLE:
        return line.whole(column)
    text = line.text(column)
    return text.lower() if text and column in _WORDS else text


def _figure(line: Line, name: str, column: str) -> Any:
    if name not in _FIGURES:
        return line.text(column)
    if name in _COUNTS:
        return line.whole(column)
    if (value := line.number(column) if name in _SIGNED else line.amount(column)) is None:
        return None
    if (heading := read_heading(column)) and not line.cells[column].endswith("%"):
        value *= heading.factor
    if value > 1 and _SHARES.fullmatch(name):
        raise line.fault(f"{column} is {line.cells[column]}, but it is a share. Write it like 0.99 or 99%")
    return float(value)
