"""Our own summary.csv, with any of its columns."""

from typing import Any

from runner.results.importers.rows import UNCHECKED, imported
from runner.results.importers.sheet import Line, Sheet
from runner.results.metrics import METRICS
from runner.results.report import Report
from runner.results.table import LABELS, OUTCOME, SETTINGS, STANDING
from runner.results.warnings import JobWarning, WarningKind
from runner.status import Stage, Status

_WHOLE = ("threads", "batch_size", "sequence_length", "new_tokens", "examples", "ranks")
_COUNTS = ("samples", "nodes", "trainable_parameters")
_FIGURES = [name for name in METRICS if not name.endswith("_source")]
_KNOWN = {"job", "score", *SETTINGS, *OUTCOME, *METRICS, *STANDING, *LABELS}
# These mean the same in any letter case.
_WORDS = ("scenario", "strategy", "dtype", "quantization")


def is_header(names: list[str]) -> bool:
    known = set(names) & {"job", "status", *SETTINGS, *METRICS}
    return len(known) > 1 and bool(
        known & {"backend", "status", *METRICS} - {"accuracy", "samples", "perplexity", "f1", "wer"}
    )


def read(sheet: Sheet) -> list[Report]:
    sheet.expect_numbers([*_FIGURES, *_WHOLE, "score"])
    return [_report(line, number) for number, line in enumerate(sheet.lines, 1)]


def _report(line: Line, number: int) -> Report:
    sheet = line.sheet
    settings = {key: _cell(line, column) for column, key in SETTINGS.items()}
    own = {name: spelt for name, spelt in sheet.spellings.items() if name not in _KNOWN}
    # A figure that a flat file had, by its unit in brackets.
    figures = {spelt: line.value(name) for name, spelt in own.items() if name.endswith(")")}
    settings |= {
        name if name in ("tag", "folder", "run") else spelt: line.text(name) if name == "tag" else line.value(name)
        for name, spelt in own.items()
        if spelt not in figures
    }
    metrics = {name: _figure(line, name) for name in METRICS if name in sheet.spellings}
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


def _figure(line: Line, name: str) -> Any:
    if name not in _FIGURES:
        return line.text(name)
    if name in _COUNTS:
        return line.whole(name)
    return None if (value := line.number(name)) is None else float(value)
