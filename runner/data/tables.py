"""Reads a CSV file as people and spreadsheets save it. Every cell stays text, and every row knows its line."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.errors import UsageError

_TITLE_LINES = 30
# No text holds the first of these, so a table of one column keeps its commas.
_DELIMITERS = "\x1f,;\t|"
_KEEP_CELLS_AND_LINES = {"engine": "python", "dtype": object, "na_filter": False, "skip_blank_lines": False}


class NoHeader(UsageError):
    pass


@dataclass(frozen=True)
class CsvTable:
    delimiter: str
    header: list[str]
    # Each row's file and line, and its cells by `column_name`. Iterating raises UsageError at a bad row.
    rows: Iterator[tuple[str, dict[str, str]]]


def column_name(cell: str) -> str:
    """`Forward Latency (s)` becomes `forward_latency(s)`."""
    return re.sub(r"\s+", "_", cell.strip().strip('\ufeff"').casefold().replace(" (", "("))


def read_table(path: Path, text: str, pick_columns: Callable[[list[str]], list[str]], wanted: str) -> CsvTable:
    """The header is the first line from which `pick_columns` picks any. `wanted` describes it, for the refusal."""
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text[: 2**18]).readlines()[:_TITLE_LINES]
    for titles in range(len(lines)):
        for delimiter in _DELIMITERS:
            header = next(csv.reader(lines[titles:], delimiter=delimiter, skipinitialspace=True))
            if picked := pick_columns(names := list(map(column_name, header))):
                if repeated := [name for name in picked if name and names.count(name) > 1]:
                    raise UsageError(f"{path}, line {titles + 1}: two columns are called {repeated[0]}. Rename one.")
                body = text.split("\n", titles)[-1].lstrip("\ufeff")
                return CsvTable(delimiter, header, _rows(path, titles + 1, body, delimiter, names))
    first = "".join(lines).strip().partition("\n")[0].strip()[:60]
    raise NoHeader(f"{path} has no {wanted}; it starts with {first!r}. Add a header that names the columns.")


def _rows(path: Path, line: int, text: str, delimiter: str, names: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """`text` starts with the header, which is on `line` of the file."""
    # pandas would drop a row with a stray quote, or fail without naming its line.
    for quoted in re.finditer(f'(?<![^{delimiter}\n]) *"(?P<closed>[^"]*(""[^"]*)*"(?![^{delimiter}\n]))?', text):
        if not quoted["closed"]:
            line += text.count("\n", 0, quoted.start())
            raise UsageError(f'{path}, line {line}: its quotes do not pair up. Write a quote in a cell as "".')
    keys = [name or f"unnamed {index}" for index, name in enumerate(names)]
    header_start = list(filter(None, names))[:2]
    for row in _parse(text, delimiter, len(names)):
        place, cells = f"{path}, line {line}", [cell.strip() for cell in row]
        line += 1 + "".join(row).count("\n")
        if any(cells[len(names) :]):
            raise UsageError(f"{place}: more cells than the header has. Put a cell that holds {delimiter!r} in quotes.")
        # Skips empty rows, the header, and its repeats in files that were joined end to end.
        if list(map(column_name, list(filter(None, cells))[:2])) not in ([], header_start):
            yield place, dict(zip(keys, cells, strict=False))


def _parse(text: str, delimiter: str, width: int) -> Iterator[list[str]]:
    """Cells beyond `width` are joined into one, since pandas would drop them."""
    import pandas

    shape = {"names": range(width + 1), "on_bad_lines": lambda cells: [*cells[:width], "".join(cells[width:])]}
    options = {"sep": delimiter, "skipinitialspace": True, **shape, **_KEEP_CELLS_AND_LINES}
    for chunk in pandas.read_csv(io.StringIO(text), chunksize=10_000, **options):
        yield from ([cell for cell in row if cell is not None] for row in chunk.to_numpy().tolist())
