"""Reads a CSV file as people and spreadsheets save it. Every cell stays text, and every row knows its line."""

import csv
import functools
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.text import FENCE

_TITLE_LINES = 30
# The header is looked for in this many lines: its own, and some rows below it.
SAMPLED_LINES = 50
# No text holds the first of these, so a table of one column keeps its commas.
_DELIMITERS = "\x1f,;\t|"
_KEEP_CELLS_AND_LINES = {"engine": "python", "dtype": object, "na_filter": False, "skip_blank_lines": False}


class UnknownColumns(UsageError):
    """It keeps the cause apart, for a reader to whom the remedy is of no use."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause


class NoHeader(UnknownColumns):
    pass


@dataclass(frozen=True)
class CsvTable:
    delimiter: str
    header: list[str]
    # Each row's file and line, and its cells by `column_name`. Iterating raises UsageError at a bad row.
    rows: Iterator[tuple[str, dict[str, str]]]
    # The number of lines above the header.
    titles: int


# Gets a line's cells as column names, and returns those that it knows.
PickColumns = Callable[[list[str]], list[str]]


@functools.lru_cache(4096)
def column_name(cell: str) -> str:
    """`Forward Latency (s)` becomes `forward_latency(s)`."""
    return re.sub(r"\s+", "_", cell.strip().strip('\ufeff"').casefold().replace(" (", "("))


def read_table(path: Path, text: str, pick_columns: PickColumns, wanted: str) -> CsvTable:
    """`wanted` describes the header, for the refusal."""
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text[: 2**18]).readlines()[:SAMPLED_LINES]
    readings = {
        mark: [next(csv.reader(lines[start:], delimiter=mark, skipinitialspace=True)) for start in range(len(lines))]
        for mark in _DELIMITERS
    }
    if (found := find_header(readings, pick_columns)) is None:
        first = "".join(lines).strip().partition("\n")[0].strip()[:60]
        raise NoHeader(f"{path} has no {wanted}; it starts with {first!r}.", "Add a header that names the columns.")
    delimiter, titles = found
    header = readings[delimiter][titles]
    keys = keys_of(f"{path}, line {titles + 1}", header, pick_columns)
    body = text.split("\n", titles)[-1].lstrip("\ufeff")
    if len(FENCE.findall("".join(lines[:titles]))) % 2:
        body = _up_to_the_fence(path, titles + 1, body)
    return CsvTable(delimiter, header, _rows(path, titles + 1, body, delimiter, header, keys), titles)


def find_header(readings: Mapping[str, list[list[str]]], pick_columns: PickColumns) -> tuple[str, int] | None:
    """The header's delimiter and line, from each line's cells by delimiter.

    A title may hold a column's name too. So the line wins that has the most known columns, and the width of the rows.
    """
    best: tuple[str, int] | None = None
    best_score: tuple[int, ...] = ()
    for index in range(min(_TITLE_LINES, *map(len, readings.values()))):
        header = readings[best[0]][best[1]] if best else []
        for delimiter, rows in readings.items():
            row = rows[index]
            if picked := pick_columns(list(map(column_name, row))):
                widths = [len(below) for below in rows[index + 1 :] if _filled(below)]
                fits = 2 * widths.count(len(row)) > len(widths)
                score = (len(picked) + fits, fits, _filled(row))
                if score > best_score or (score == best_score and _filled(row) > 1 and header not in ([], row)):
                    best, best_score = (delimiter, index), score
        if best and best[1] < index and _filled(header) > 1:
            row = readings[best[0]][index]
            if len(row) == len(header) and _filled(row) > 1:
                break  # The rows have begun.
    return best


def keys_of(place: str, header: list[str], pick_columns: PickColumns) -> list[str]:
    """A name for each column."""
    names = list(map(column_name, header))
    if repeated := [name for name in pick_columns(names) if name and names.count(name) > 1]:
        raise UsageError(f"{place}: two columns are called {repeated[0]}. Rename one.")
    return [name or f"unnamed {index}" for index, name in enumerate(names)]


def _up_to_the_fence(path: Path, line: int, text: str) -> str:
    """`text` starts on `line` of the file, inside a fenced block. A quoted cell may hold fences of its own."""
    fences = list(FENCE.finditer(text))
    if not fences or text.count('"', fences[-1].end()) % 2:
        return text
    if text[fences[-1].end() :].strip():
        line += text.count("\n", 0, fences[-1].start())
        raise UsageError(f"{path}, line {line}: text follows the fence that ends the table. Keep only the table.")
    return text[: fences[-1].start()]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _rows(
    path: Path, line: int, text: str, delimiter: str, header: list[str], keys: list[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """`text` starts with the header, which is on `line` of the file."""
    quoting = _quoting(path, line, text, delimiter, len(keys))
    header_start = list(filter(None, map(column_name, header)))[:2]
    for row in _parse(text, delimiter, len(keys), quoting):
        place, cells = f"{path}, line {line}", [cell.strip() for cell in row]
        line += 1 + "".join(row).count("\n")
        if any(cells[len(keys) :]):
            raise UsageError(f"{place}: more cells than the header has. Put a cell that holds {delimiter!r} in quotes.")
        # Skips empty rows, the header, and its repeats in files that were joined end to end.
        filled = [cell for cell in cells if cell]
        if filled and [column_name(cell[:200]) for cell in filled[:2]] != header_start:
            yield place, dict(zip(keys, cells, strict=False))


def _quoting(path: Path, line: int, text: str, delimiter: str, width: int) -> int:
    """Whether quotes enclose cells, or are part of the text as in most TSV files. A wrong guess would lose rows."""

    def each_line_is_a_row() -> bool:
        return all(row.count(delimiter) == width - 1 for row in text.split("\n") if row.strip())

    spans_lines = False
    for quoted in re.finditer(f'(?<![^{delimiter}\n]) *"(?P<closed>[^"]*(""[^"]*)*"(?![^{delimiter}\n]))?', text):
        if not quoted["closed"]:
            if delimiter == "\t" or each_line_is_a_row():
                return csv.QUOTE_NONE
            line += text.count("\n", 0, quoted.start())
            raise UsageError(f'{path}, line {line}: its quotes do not pair up. Write a quote in a cell as "".')
        spans_lines |= "\n" in quoted["closed"]
    return csv.QUOTE_NONE if spans_lines and delimiter == "\t" and each_line_is_a_row() else csv.QUOTE_MINIMAL


def _parse(text: str, delimiter: str, width: int, quoting: int) -> Iterator[list[str]]:
    """Cells beyond `width` are joined into one, since pandas would drop them."""
    import pandas

    shape = {"names": range(width + 1), "on_bad_lines": lambda cells: [*cells[:width], "".join(cells[width:])]}
    options = {"sep": delimiter, "skipinitialspace": True, "quoting": quoting, **shape, **_KEEP_CELLS_AND_LINES}
    for chunk in pandas.read_csv(io.StringIO(text), chunksize=10_000, **options):
        yield from ([cell for cell in row if cell is not None] for row in chunk.to_numpy().tolist())
