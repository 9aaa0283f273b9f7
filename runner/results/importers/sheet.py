"""A CSV file as people and spreadsheets save it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from runner.results.report import UnreadableReport

MAX_BYTES = 128 * 2**20
MAX_LINES = 200_000
_TITLE_LINES = 30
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
    number_in_file: int
    cells: dict[str, str]

    def text(self, column: str) -> str | None:
        return _GUARDED.sub("", self.cells.get(column, "")) or None

    def number(self, column: str, *, percent: int = 100) -> Decimal | None:
        """Exactly as printed. A percentage is divided by `percent`."""
        if (digits := _digits(cell := self.cells.get(column, ""))) is None:
            return None
        mark = self.sheet.decimal_mark
        if mark is None and re.search("[.,]", digits) and all(form.fullmatch(digits) for form in _NUMBERS.values()):
            raise self.fault(f"{column} is {cell}, which may have decimals or thousands. Save it without separators")
        if not _NUMBERS[mark or "."].fullmatch(digits):
            raise self.fault(f"{column} is {cell[:40]!r}, which is no number like the others. Mend or empty that cell")
        value = Decimal(digits.replace("," if mark != "," else ".", "").replace(",", "."))
        return value / percent if cell.endswith("%") else value

    def whole(self, column: str) -> int | None:
        if (value := self.number(column)) is not None and value != int(value):
            raise self.fault(f"{column} is {value}, which is no whole number. Mend that cell")
        return None if value is None else int(value)

    def value(self, column: str) -> bool | int | float | str | None:
        """Of a column whose type is not known."""
        text = self.text(column)
        if text is None or text.lower() in ("true", "false"):
            return text and text.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})([.,][0-9]+)?", text) and "version" not in column:
            plain = text.replace(",", ".") if self.sheet.decimal_mark == "," else text
            return text if "," in plain else int(number) if (number := Decimal(plain)) == int(number) else float(number)
        return text

    def fault(self, problem: str) -> UnreadableReport:
        return UnreadableReport(f"{self.sheet.path}, line {self.number_in_file}: {problem}.")


@dataclass
class Sheet:
    path: Path
    delimiter: str
    # In lower case, each with its spelling in the file.
    spellings: dict[str, str]
    lines: list[Line] = field(default_factory=list)
    decimal_mark: str | None = "."

    @property
    def columns(self) -> list[str]:
        return list(self.spellings)

    def expect_numbers(self, columns: Iterable[str]) -> None:
        """Finds the decimal mark from the first of their cells that can be read in one way only."""
        present = [column for column in columns if column in self.spellings]
        for line in self.lines:
            for digits in filter(None, (_digits(line.cells.get(column, "")) for column in present)):
                if len(marks := [mark for mark, form in _NUMBERS.items() if form.fullmatch(digits)]) == 1:
                    self.decimal_mark = marks[0]
                    return
        self.decimal_mark = "." if self.delimiter == "," else None


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], header: str) -> Sheet:
    """Whatever stands above the header is a title. `header` describes one, for the refusal."""
    text = _read(path)
    start, delimiter = _find_header(text, is_header)
    if delimiter is None:
        first = text.strip().partition("\n")[0].strip()[:60]
        raise Unrecognised(f"{path} has no header with {header}; it starts with {first!r}. Add one.")
    if re.search("[\0\udc80-\udcff]", text):
        raise UnreadableReport(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
    file = io.StringIO(text, newline="")
    for _ in range(start):
        file.readline()
    csv.field_size_limit(2**20)
    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        spelt = [_clean(cell) for cell in next(rows)]
        names = _names(spelt)
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise UnreadableReport(f"{path}, line {start + 1}: two columns are called {repeated[0]}. Rename one.")
        sheet = Sheet(path, delimiter, {name: own for name, own in zip(names, spelt, strict=True) if name})
        for row in rows:
            _add(sheet, start + rows.line_num, names, [cell.strip() for cell in row])
    except csv.Error as error:
        raise UnreadableReport(f"{path}, line {start + rows.line_num}: {error}. Check its quotes.") from error
    if not sheet.lines:
        raise UnreadableReport(f"{path} has a header but no rows. Check that it was saved whole.")
    return sheet


def _add(sheet: Sheet, number: int, names: list[str], cells: list[str]) -> None:
    line = Line(sheet, number, dict(zip(names, cells, strict=False)))
    if any(cells[len(names) :]):
        raise line.fault(f"more cells than the header has. Put a value that holds {sheet.delimiter!r} in quotes")
    if len(sheet.lines) >= MAX_LINES:
        raise line.fault(f"beyond the limit of {MAX_LINES:,} rows. Split the file")
    # A single cell is a remark, and files that were joined end to end repeat their header.
    filled = [cell for cell in cells if cell]
    if len(filled) > 1 and _names(cells[:2]) != names[:2] and not _is_total(filled):
        sheet.lines.append(line)


def _is_total(cells: list[str]) -> bool:
    numbers = (any(form.fullmatch(_digits(cell) or "") for form in _NUMBERS.values()) for cell in cells[1:])
    return cells[0].casefold().rstrip(":") in ("total", "grand total", "sum", "average", "mean") and all(numbers)


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableReport(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB. Split it.")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except (OSError, UnicodeError) as error:
        raise UnreadableReport(f"{path} cannot be read ({error}). Check it, and save it as CSV UTF-8.") from error


def _find_header(text: str, is_header: Callable[[list[str]], bool]) -> tuple[int, str | None]:
    for number, line in enumerate(re.split("\r\n|\r|\n", text[: 2**17].replace("\0", ""))[:_TITLE_LINES]):
        for delimiter in ",;\t|":
            if is_header(_names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))):
                return number, delimiter
    return 0, None


def _clean(cell: str) -> str:
    return cell.strip().strip('\ufeff"')


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"\s+", "_", _clean(cell).casefold().replace(" (", "(")) for cell in cells]


def _digits(cell: str) -> str | None:
    return (
        None if (cell := cell.lower()) in _EMPTY else re.sub("[ \xa0\u202f'\u2019%]", "", cell).replace("\u2212", "-")
    )
