"""summary.xlsx: a summary, the raw rows, models by backends, and the errors."""

import io
import math
from collections.abc import Sequence
from typing import Any

import xlsxwriter

from runner.results.metrics import METRICS, QUALITY
from runner.results.row import Row
from runner.results.table import Table
from runner.status import Status
from runner.views import text
from runner.views.cells import cells
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.sections import Section, sections

# In the file's properties. A workbook without it is never replaced.
MARK = "Written by runner"
_MAIN = (
    "capacity_requests_s",
    "requests_s",
    "response_p95_ms",
    "cost_per_million",
    "throughput_samples_s",
    "output_tokens_s",
    "latency_p50_ms",
    "latency_p95_ms",
    "latency_mean_ms",
    "ttft_p50_ms",
)
_MAIN_TOO = ("speedup", "speedup_low", "speedup_high", "process_memory_mib", "peak_device_memory_mib", "export_s")
_QUALITY = ("relative_error", "agreement", "baseline_agreement", *(figure.name for figure in QUALITY), "score")
_SHARES = ("agreement", "equal_tokens", "drift", "_share", *(figure.name for figure in QUALITY if figure.in_percent))
_MOST_COLUMNS = 200
_MOST_CHARACTERS = 32_767


def summary_workbook(table: Table) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        workbook.set_properties({"comments": MARK})
        book = _Book(workbook)
        keys = list(dict.fromkeys(["model", "backend", "hardware", "scenario", *differing_keys(table)]))
        figures = [name for name in (*_MAIN, *_MAIN_TOO, *_QUALITY) if table.has(name)]
        flags = [name for name in ("disturbed", "outdated") if any(row.get(name) for row in table.rows)]
        book.add_rows("Summary", [*keys, "status", "checked", "rank", *flags, *figures], table.rows, labelled=True)
        book.add_rows("Raw", table.columns, table.rows)
        book.add("Models × backends", *_pivot(table))
        failed = [row for row in table.rows if row.status != Status.OK]
        book.add_rows("Errors", [*keys, "status", "stage", "error", "job"], failed)
        for section in sections(table):
            if section.lines:
                book.add(section.title[:31], section.headings, _with_numbers(section))
    return file.getvalue()


def _with_numbers(section: Section) -> list[list[Any]]:
    """A model may be called 007."""
    return [
        [cell if column in section.text_columns else _as_number(cell) for column, cell in enumerate(line)]
        for line in section.lines
    ]


def _as_number(cell: str) -> Any:
    digits = cell.replace(",", "")
    return float(digits) if digits.replace(".", "", 1).isdecimal() else cell


def _pivot(table: Table) -> tuple[list[str], list[list[Any]]]:
    """A line holds like work on one machine, and a cell its throughput. One that is not ranked holds its status."""
    of_backend = ("backend", "dtype", "quantization", "experiment")
    differing = differing_keys(table)
    across = [key for key in differing if key.startswith(of_backend)]
    down = [key for key in differing if key not in (*across, "model", "hardware", "task", "scenario", "batch_size")]
    down = [key for key in down if key not in ("sequence_length", "new_tokens", "strategy")]
    lines: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in table.rows:
        value, unit = row.throughput, row.throughput_unit
        value, unit = (value, unit) if value or not row.latency_ms else (row.latency_ms, "ms")
        place = (row.model, row.hardware, row.processor, row.workload.describe(row.batch_size))
        line = lines.setdefault((*place, settings_label(row, down, differing)), {})
        if row.is_rankable:
            line["unit"] = unit
        unranked = text.why_unranked(row) or row.status
        line[settings_label(row, across, differing)] = value if row.is_rankable else unranked
    backends = list(dict.fromkeys(name for line in lines.values() for name in line if name != "unit"))[:_MOST_COLUMNS]
    headings = ["model", "hardware", "machine", "workload", "settings", "unit", *backends]
    return headings, [[*place, *map(line.get, headings[5:])] for place, line in lines.items()]


class _Book:
    def __init__(self, workbook: Any) -> None:
        self._workbook = workbook
        self._heading = workbook.add_format({"bold": True, "bg_color": "#E8ECF1", "text_wrap": True, "valign": "top"})
        self._formats: dict[str, Any] = {}

    def add_rows(self, name: str, columns: Sequence[str], rows: Sequence[Row], *, labelled: bool = False) -> None:
        headings = [_label(column) if labelled else column for column in columns]
        self.add(name, headings, [cells(row, columns) for row in rows], columns)

    def add(self, name: str, headings: Sequence[str], lines: list[list[Any]], columns: Sequence[str] = ()) -> None:
        sheet = self._workbook.add_worksheet(name)
        for index, heading in enumerate(headings):
            sheet.write_string(0, index, heading, self._heading)
            longest = max((len(line[index]) for line in lines[:200] if isinstance(line[index], str)), default=0)
            sheet.set_column(index, index, min(max(longest + 2, min(len(heading) + 4, 22), 11), 60))
        for number, line in enumerate(lines, 1):
            for index, value in enumerate(line):
                if isinstance(value, bool):
                    sheet.write_boolean(number, index, value)
                elif isinstance(value, int | float) and math.isfinite(value):
                    sheet.write_number(number, index, value, self._format(columns[index] if columns else "", value))
                elif value is not None:
                    # Never as a formula or a link.
                    sheet.write_string(number, index, text.plain(value)[:_MOST_CHARACTERS])
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(lines), len(headings) - 1)

    def _format(self, column: str, value: float) -> Any:
        if column.endswith(_SHARES):
            pattern = "0.0%"
        elif column.startswith("speedup"):
            pattern = '0.00"×"'
        elif isinstance(value, int):
            pattern = "#,##0" if column in METRICS else "0"
        else:
            size = abs(value)
            pattern = "#,##0" if size >= 100 or value.is_integer() else "0.00" if size >= 1 else "0.000"
            pattern = "0.0E+00" if 0 < size < 0.01 else pattern
        if pattern not in self._formats:
            self._formats[pattern] = self._workbook.add_format({"num_format": pattern})
        return self._formats[pattern]


def _label(column: str) -> str:
    metric = METRICS.get(column)
    return column if metric is None else f"{metric.label} ({metric.unit})" if metric.unit else metric.label
