"""Our own summary.csv, with any of its columns."""

from typing import Any

from runner.results.columns import LABELS, OUTCOME, SETTINGS, STANDING
from runner.results.importers.headings import is_key, read_heading
from runner.results.importers.rows import UNCHECKED, imported
from runner.results.importers.sheet import Line, Sheet
from runner.results.metrics import METRICS
from runner.results.report import Report, UnreadableReport
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.metric import Metric
from runner.status import Stage, Status

_WHOLE = ("threads", "batch_size", "sequence_length", "new_tokens", "examples", "ranks")
_KNOWN = {"job", "score", *SETTINGS, *OUTCOME, *METRICS, *STANDING, *LABELS}
# Tables of other kinds have these columns too, so they alone make no table of results.
_COMMON_WORDS = {"accuracy", "samples", "perplexity", "f1", "wer"}
# A word in a heading, and the metrics that such a column may mean.
_SPEEDS = {
    "latency": ("latency_p50_ms", "latency_mean_ms", "latency_p90_ms", "latency_p95_ms", "latency_p99_ms"),
    "throughput": ("throughput_samples_s", "output_tokens_s", "decode_tokens_s"),
}
# These mean the same in any letter case.
_WORDS = ("scenario", "strategy", "dtype", "quantization")


def is_header(names: list[str]) -> bool:
    columns = {heading.metric if (heading := read_heading(name)) else name for name in names}
    known = columns & {"job", "status", *SETTINGS, *METRICS}
    telling = (known & {"backend", "status", *METRICS}) - _COMMON_WORDS
    return len(known) > 1 and bool(telling)


def read(sheet: Sheet) -> list[Report]:
    columns = _metric_columns(sheet)
    numeric = [column for name, column in columns.items() if not METRICS[name].is_text]
    sheet.expect_numbers([*numeric, *_WHOLE, "score"])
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
    # Figures that a flat file had, by their headings.
    figures = {}
    for name, heading in sheet.spellings.items():
        if name in _KNOWN or name in columns.values():
            continue
        if name.endswith(")"):  # Its unit in brackets.
            figures[heading] = line.value(name)
        else:
            key = name if name in ("tag", "folder", "run") else heading
            is_label = name == "tag" or name.startswith(("meta.", "env."))
            settings[key] = line.text(name) if is_label else line.value(name)
    metrics = {name: _figure(line, METRICS[name], column) for name, column in columns.items()}
    labels = {name: _cell(line, name) for name in LABELS if name not in ("checked", "source")}
    labels["outdated"] = line.text("outdated")
    score = line.number("score", percent=1)
    warnings = [UNCHECKED]
    if warned := (line.text("warnings") or "").replace(str(UNCHECKED), "").strip(" |"):
        warnings.append(JobWarning(WarningKind.IMPORTED_WARNINGS, warned, ""))
    status = (line.text("status") or Status.OK).lower()
    if status not in list(Status):
        raise line.fault(f"status is {status!r}. Use one of {', '.join(Status)}")
    return imported(
        sheet.path,
        line.text("job") or f"{sheet.path.stem}-{number}",
        settings,
        metrics,
        imported={"cells": labels | {"score": score and float(score)}, "figures": figures, "file": str(sheet.path)},
        disturbed=(line.text("disturbed") or "false").lower() not in ("false", "0", "no"),
        warnings=warnings,
        status=Status(status),
        stage=None if status == Status.OK else Stage(line.text("stage") or Stage.IMPORT),
        error=None if status == Status.OK else line.text("error") or "The file gives no reason.",
    )


def _cell(line: Line, column: str) -> Any:
    if column in _WHOLE:
        return line.whole(column)
    text = line.text(column)
    return text.lower() if text and column in _WORDS else text


def _figure(line: Line, metric: Metric, column: str) -> Any:
    if metric.is_text:
        return line.text(column)
    if metric.values == "count":
        return line.whole(column)
    value = line.number(column) if metric.values == "signed" else line.amount(column)
    if value is None:
        return None
    if (heading := read_heading(column)) and not line.cells[column].endswith("%"):
        value *= heading.factor
    if value > 1 and metric.values == "share":
        raise line.fault(f"{column} is {line.cells[column]}, but it is a share. Write it like 0.99 or 99%")
    return float(value)
