"""A table of results: its rows without remarks and totals, and its numbers in any local spelling."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.tables import NoHeader, column_name, read_table
from runner.models.data.text import read_text
from runner.results.report import UnreadableReport

MAX_BYTES = 128 * 2**20
MAX_LINES = 200_000
_EMPTY = {"", "nan", "n/a", "#n/a", "na", "null", "none", "-", "–"}
_EXPONENT = "(?:e[-+]?[0-9]{1,2})?"
# By decimal mark: a number that may have the other mark between its thousands.
_NUMBERS = {
    ".": re.compile(rf"[-+]?(?:(?:[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"),
    ",": re.compile(rf"[-+]?(?:(?:[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+|[0-9]+)(?:,[0-9]*)?|,[0-9]+){_EXPONENT}"),
}
# What summary.csv puts before text that a spreadsheet would run.
_GUARDED = re.compile(r"^'(?= *[=+\-@\t\r])")


class Unrecognised(UnreadableReport):
    pass


@dataclass
class Line:
    sheet: "Sheet"
    place: str
    cells: dict[str, str]

    def text(self, column: str) -> str | None:
        return _GUARDED.sub("", self.cells.get(column, "")) or None

    def number(self, column: str, *, percent: int = 100) -> Decimal | None:
        """Exactly as printed. A percentage is divided by `percent`."""
        cell = self.cells.get(column, "")
        digits = _digits(cell)
        if digits is None:
            return None
        mark = self.sheet.decimal_mark
        if mark is None and re.search("[.,]", digits) and all(form.fullmatch(digits) for form in _NUMBERS.values()):
            raise self.fault(f"{column} is {cell}, which may have decimals or thousands. Save it without separators")
        if not _NUMBERS[mark or "."].fullmatch(digits):
            raise self.fault(f"{column} is {cell[:40]!r}, which is no number like the others. Mend or empty that cell")
        thousands_mark = "." if mark == "," else ","
        value = Decimal(digits.replace(thousands_mark, "").replace(",", "."))
        return value / percent if cell.endswith("%") else value

    def amount(self, column: str) -> Decimal | None:
        """A number that cannot be negative."""
        if (value := self.number(column)) is not None and value < 0:
            raise self.fault(f"{column} is {value}, but it cannot be negative. Mend or empty that cell")
        return value

    def whole(self, column: str) -> int | None:
        if (value := self.amount(column)) is not None and value != int(value):
            raise self.fault(f"{column} is {value}, which is no whole number. Mend that cell")
        return None if value is None else int(value)

    def value(self, column: str) -> bool | int | float | str | None:
        """Of a column whose type is not known."""
        text = self.text(column)
        if text is None or text.lower() in ("true", "false"):
            return text and text.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})([.,][0-9]+)?", text) and "version" not in column:
            plain = text.replace(",", ".") if self.sheet.decimal_mark == "," else text
            if "," not in plain:
                number = Decimal(plain)
                return int(number) if number == int(number) else float(number)
        return text

    def fault(self, problem: str) -> UnreadableReport:
        return UnreadableReport(f"{self.place}: {problem}.")


@dataclass
class Sheet:
    path: Path
    delimiter: str
    # Each column's name, and its spelling in the file.
    spellings: dict[str, str]
    lines: list[Line] = field(default_factory=list)
    decimal_mark: str | None = "."

    def expect_numbers(self, columns: Iterable[str]) -> None:
        """Finds the decimal mark from the first of their cells that can be read in one way only."""
        present = [column for column in columns if column in self.spellings]
        for line in self.lines:
            for digits in filter(None, (_digits(line.cells.get(column, "")) for column in present)):
                marks = [mark for mark, form in _NUMBERS.items() if form.fullmatch(digits)]
                if len(marks) == 1:
                    self.decimal_mark = marks[0]
                    return
        self.decimal_mark = "." if self.delimiter == "," else None


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], header: str, grouped: Iterable[str] = ()) -> Sheet:
    """`header` describes what `is_header` looks for, for the refusal.

    In the `grouped` columns an empty cell repeats the one above it, which is how merged cells are saved.
    """
    try:
        text = read_text(path, MAX_BYTES, "Split it.")
        table = read_table(path, text, lambda names: names if is_header(names) else [], f"header with {header}")
        spellings = {name: cell.strip().strip('\ufeff"') for cell in table.header if (name := column_name(cell))}
        sheet = Sheet(path, table.delimiter, spellings)
        above: dict[str, str] = {}
        for place, cells in table.rows:
            filled = [cell for cell in cells.values() if cell]
            if len(filled) > 1 and _is_total(filled):
                continue
            above |= {name: cells[name] for name in grouped if cells.get(name)}
            # A single cell is a remark, or the heading of a group. A row with a `job` is ours, and complete.
            if len(filled) > 1:
                sheet.lines.append(Line(sheet, place, cells if cells.get("job") else cells | above))
            if len(sheet.lines) > MAX_LINES:
                raise UnreadableReport(f"{place}: beyond the limit of {MAX_LINES:,} rows. Split the file.")
    except UsageError as error:
        raise (Unrecognised if isinstance(error, NoHeader) else UnreadableReport)(str(error)) from error
    if not sheet.lines:
        raise UnreadableReport(f"{path} has a header but no rows. Check that it was saved whole.")
    return sheet


def _is_total(cells: list[str]) -> bool:
    numbers = (any(form.fullmatch(_digits(cell) or "") for form in _NUMBERS.values()) for cell in cells[1:])
    return cells[0].casefold().rstrip(":") in ("total", "grand total", "sum", "average", "mean") and all(numbers)


def _digits(cell: str) -> str | None:
    digits = re.sub("[ \xa0\u202f'\u2019%]", "", cell.lower()).replace("\u2212", "-")
    return None if cell.lower() in _EMPTY else digits
