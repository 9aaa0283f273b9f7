"""A file of examples as records: each one's place, and its cells by column name."""

import contextlib
import itertools
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from runner.errors import UsageError, short_message
from runner.models.data.columns import known_columns
from runner.models.data.tables import SAMPLED_LINES, CsvTable, NoHeader, column_name, find_header, keys_of, read_table
from runner.models.data.text import UNICODE, read_text, without_fence
from runner.schema.examples import Columns

MAX_BYTES = 256 * 2**20
SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
# Parquet and Excel files are compressed. This many times MAX_BYTES may be unpacked.
_UNPACKED = 4
_TOO_LARGE = "Use a part of it."

Records = Iterator[tuple[str, Mapping[str, object]]]


class RecordReader:
    def __init__(self, path: Path, columns: Columns) -> None:
        self._path, self._columns = path, columns
        # What reading has passed over, such as title lines and other sheets.
        self.left_out: list[str] = []
        self.has_columns = True

    def records(self) -> Records:
        """Raises UsageError."""
        path, suffix = self._path, self._path.suffix.lower()
        if path.exists() and suffix not in SUFFIXES:
            raise UsageError(
                f"inputs: {path} is no .txt, .csv, .tsv, .jsonl, .json, .parquet or .xlsx file, nor a folder of images "
                "or audio. Save it as one of those."
            )
        if path.is_file() and not path.stat().st_size:
            raise self._empty()
        if suffix == ".parquet":
            # It is read piece by piece. Images and audio do not shrink, and the Hub's shards of them have about 500 MB.
            return self._binary(self._parquet(), _UNPACKED * MAX_BYTES)
        if suffix == ".xlsx":
            return self._binary(self._workbook(), MAX_BYTES)
        text = without_fence(read_text(path, MAX_BYTES, _TOO_LARGE, UNICODE))
        if not text.strip():
            raise self._empty()
        if suffix in (".csv", ".tsv"):
            return self._rows(self._table(text))
        return self._plain(text) if suffix == ".txt" else self._json(text)

    def _empty(self) -> UsageError:
        return UsageError(f"{self._path} is empty. Choose a file that holds your examples.")

    def _known(self, names: list[str]) -> list[str]:
        return known_columns(names, self._columns)

    def _table(self, text: str) -> CsvTable:
        try:
            return read_table(self._path, text, self._known, "")
        except NoHeader:
            raise self._no_header(text.lstrip()[:200].partition("\n")[0]) from None

    def _no_header(self, first_line: str) -> NoHeader:
        return NoHeader(
            f"{self._path} has no column called {self._columns.text or 'text'}; it starts with {first_line[:80]!r}.",
            "Name its columns with columns.text=NAME, columns.text_pair=NAME and columns.label=NAME, or add a header.",
        )

    def _rows(self, table: CsvTable) -> Records:
        self._skipped_titles(table.titles)
        blank = dict.fromkeys(filter(None, map(column_name, table.header)))
        return ((place, blank | cells) for place, cells in table.rows)

    def _skipped_titles(self, count: int) -> None:
        if count:
            self.left_out.append(f"{count} line{'s' if count > 1 else ''} above the header")

    def _plain(self, text: str) -> Records:
        """One text a line, unless it is a table: Excel's "Unicode text" is one, with tabs."""
        if self._columns != Columns():
            return self._rows(self._table(text))
        with contextlib.suppress(NoHeader):
            table = self._table(text)
            names = list(map(column_name, table.header))
            if table.delimiter == "\t" or len(self._known(names)) > 1 or (names == ["text"] and not table.titles):
                return self._rows(table)
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        tab_counts = {line.strip().count("\t") for _, line in lines}
        if len(lines) > 1 and len(tab_counts) == 1 and 0 not in tab_counts:  # A table without a header.
            raise self._no_header(lines[0][1])
        self.has_columns = False
        return ((f"{self._path}, line {number}", {"text": line}) for number, line in lines)

    def _json(self, text: str) -> Records:
        for place, item in self._json_items(text):
            if isinstance(item, str):
                yield place, {"text": item}
            elif isinstance(item, list):
                yield place, {"messages": item}
            elif isinstance(item, dict):
                yield place, _by_column_name(item)
            else:
                raise UsageError(f'{place}: no JSON object. Write {{"text": "…", "label": "…"}} for each example.')

    def _json_items(self, text: str) -> Iterator[tuple[str, object]]:
        """From one list of all examples, or one example a line."""
        # A line that holds a list is a chat, so in a .jsonl file only a list over several lines is the whole file.
        if text.lstrip().startswith("[" if self._path.suffix.lower() == ".json" else "[\n"):
            for number, item in enumerate(_parsed(str(self._path), text), 1):
                yield f"{self._path}, item {number}", item
            return
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                place = f"{self._path}, line {number}"
                yield place, _parsed(place, line)

    def _binary(self, records: Records, max_bytes: int) -> Records:
        self._refuse_beyond(self._path.stat().st_size, max_bytes, "")
        try:
            yield from records
        except UsageError:
            raise
        except Exception as error:  # Both libraries raise many kinds for a damaged file.
            raise UsageError(
                f"{self._path} cannot be read ({short_message(error)}). Save it again, or as CSV."
            ) from error

    def _refuse_beyond(self, size: int, limit: int, when: str) -> None:
        if size > limit:
            raise UsageError(f"{self._path} is larger than the limit of {limit // 2**20} MiB{when}. {_TOO_LARGE}")

    def _parquet(self) -> Records:
        from pyarrow import parquet

        with parquet.ParquetFile(self._path, buffer_size=2**20) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._refuse_beyond(sum(group.total_byte_size for group in groups), _UNPACKED * MAX_BYTES, " unpacked")
            rows = (row for batch in file.iter_batches(128, use_threads=False) for row in batch.to_pylist())
            yield from ((f"{self._path}, row {number}", _by_column_name(row)) for number, row in enumerate(rows, 1))

    def _workbook(self) -> Records:
        """The first sheet that has a header."""
        import openpyxl

        with zipfile.ZipFile(self._path) as archive:
            self._refuse_beyond(sum(part.file_size for part in archive.infolist()), _UNPACKED * MAX_BYTES, " unpacked")
        with contextlib.closing(openpyxl.load_workbook(self._path, read_only=True, data_only=True)) as book:
            starts = []
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
                rows = (["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values)
                top = list(itertools.islice(rows, SAMPLED_LINES))
                starts += [", ".join(row) for row in top if any(row)]
                if found := find_header({"": top}, self._known):
                    _, titles = found
                    self._skipped_titles(titles)
                    self.left_out += [f"the sheet {name}" for name in book.sheetnames if name != sheet.title]
                    keys = keys_of(f"{self._path}, row {titles + 1}", top[titles], self._known)
                    for number, row in enumerate(itertools.chain(top[titles + 1 :], rows), titles + 2):
                        if any(row) and row != top[titles]:
                            yield (
                                f"{self._path}, row {number}",
                                dict.fromkeys(keys) | dict(zip(keys, row, strict=False)),
                            )
                    return
        raise self._no_header(starts[0] if starts else "")


def _parsed(place: str, text: str) -> list[object]:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "it cannot be read")
        raise UsageError(f"{place}: no valid JSON ({reason}). Put one object on each line.") from error


def _by_column_name(record: Mapping[str, object]) -> dict[str, object]:
    """Of two keys with one name, the first counts."""
    cells: dict[str, object] = {}
    for key, value in record.items():
        cells.setdefault(column_name(key), value)
    return cells
