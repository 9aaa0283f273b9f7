"""A row's cells, as summary.csv, the workbook and `runner.load` give them."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

from runner.results.row import Row
from runner.views.candidates import dropped_by_decide


def cells(row: Row, columns: Iterable[str]) -> list[Any]:
    return [_cell(row, column) for column in columns]


def _cell(row: Row, column: str) -> Any:
    if column == "warnings":
        return " | ".join(map(str, row.report.warnings)) or None
    if column == "dropped":
        return dropped_by_decide(row)
    value = row.get(column)
    return value.value if isinstance(value, Enum) else value
