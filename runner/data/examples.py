"""Reads the user's own examples as people save them, one at a time. A bad one is named by its line."""

import csv
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from runner.errors import UsageError
from runner.files import digest, file_digest
from runner.schema.examples import Example

MAX_EXAMPLES = 100_000
MAX_BYTES = 256 * 2**20
MAX_CHARACTERS = 1_000_000

_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
# The names that each column may have, best first.
_COLUMNS = {"text": ("text", "sentence", "prompt"), "pair": ("text_pair",), "label": ("label", "labels")}
_TITLE_LINES = 30
# No text holds it, so a line is one cell.
_NO_DELIMITER = "\x1f"


def read_examples(path: Path) -> Iterator[Example]:
    """Raises UsageError."""
    try:
        count = 0
        for count, example in enumerate(_images(path) if path.is_dir() else _texts(path), 1):
            if count > MAX_EXAMPLES:
                raise UsageError(f"{path} has more than the limit of {MAX_EXAMPLES:,} examples. Take a sample of it.")
            yield example
    except OSError as error:
        raise UsageError(f"inputs: {path} cannot be read: {error.strerror}. Check the path.") from error
    if not count:
        wanted = f"images ({', '.join(_IMAGES)})" if path.is_dir() else "examples"
        raise UsageError(f"{path} holds no {wanted}. Add some, or drop `inputs`.")


def count_examples(path: Path) -> int:
    """Reads them all, so that a bad one is refused before any job."""
    stat = path.stat() if path.exists() else None
    return _count(path.absolute(), stat and (stat.st_mtime_ns, stat.st_size))


@functools.lru_cache(16)
def _count(path: Path, stamp: object) -> int:
    return sum(1 for _ in read_examples(path))


def examples_fingerprint(path: Path) -> str:
    if not path.is_dir():
        return file_digest(path)
    return digest([(example.label, file_digest(example.image)) for example in read_examples(path) if example.image])


def _images(folder: Path) -> Iterator[Example]:
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if file.suffix.lower() in _IMAGES and not hidden and file.is_file():
            yield Example(str(file), image=file, label=parts[0] if len(parts) > 1 else None)


def _texts(path: Path) -> Iterator[Example]:
    readers = {".txt": _plain, ".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _table, ".tsv": _table}
    size = path.stat().st_size
    if path.suffix.lower() not in readers:
        raise UsageError(f"inputs: {path} is no .txt, .jsonl or .csv file, nor a folder of images. Save it as one.")
    if size > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB. Take a sample of it.")
    yield from readers[path.suffix.lower()](path, _lines(path))


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as raw:
        start = raw.read(4)
    if start == b"PK\x03\x04":
        raise UsageError(f"{path} is a workbook or an archive under another name. Save it as CSV UTF-8.")
    # Any line ending becomes \n. A byte that is not text becomes a surrogate, so that its line can be named.
    with path.open(encoding=json.detect_encoding(start), errors="surrogateescape") as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_CHARACTERS:
                    raise UsageError(f"{path}, line {number}: longer than the limit of {MAX_CHARACTERS:,} characters.")
                if re.search("[\0\udc80-\udcff]", line):
                    raise UsageError(f"{path}, line {number}: this is not UTF-8 text. Save the file as UTF-8.")
                yield line
        except UnicodeError as error:
            raise UsageError(f"{path} is neither UTF-8 nor whole UTF-16 text. Save it as UTF-8.") from error


def _plain(path: Path, lines: Iterable[str]) -> Iterator[Example]:
    return (Example(f"{path}, line {number}", line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def _json_lines(path: Path, lines: Iterable[str]) -> Iterator[Example]:
    for line in _plain(path, lines):
        try:
            record = json.loads(str(line.text))
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it cannot be read")
            raise UsageError(f"{line.place}: no valid JSON ({reason}). Put one object on each line.") from error
        record = {"text": record} if isinstance(record, str) else record
        if not isinstance(record, dict):
            raise UsageError(f'{line.place}: no JSON object. Write {{"text": "…", "label": "…"}} on each line.')
        values = list(record.values())
        yield _example(line.place, {name: values[index] for name, index in _columns(list(record)).items()})


def _table(path: Path, lines: Iterator[str]) -> Iterator[Example]:
    skipped, delimiter, header = _header(path, lines)
    columns = _columns(header)
    if repeated := [name for name in columns.values() if _names(header).count(_names(header)[name]) > 1]:
        raise UsageError(f"{path}, line {skipped}: two columns are called {header[repeated[0]]}. Rename one.")
    csv.field_size_limit(MAX_CHARACTERS)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"{path}, line {skipped + rows.line_num + 1}"
        try:
            row = next(rows, None)
        except csv.Error as error:
            raise UsageError(f'{place}: its quotes do not pair up ({error}). Write a quote in a text as "".') from error
        if row is None:
            return
        if any(cell.strip() for cell in row[len(header) :]):
            raise UsageError(f"{place}: more cells than the header has. Put a text that holds {delimiter!r} in quotes.")
        # Files that were joined end to end repeat their header.
        if any(cell.strip() for cell in row) and _names(row) != _names(header):
            yield _example(place, {name: row[index] for name, index in columns.items() if index < len(row)})


def _header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Its line, its delimiter and its cells. Whatever stands above it is a title."""
    first = ""
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES), 1):
        first = first or line.strip()
        for delimiter in (_NO_DELIMITER, ",", ";", "\t", "|"):
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if "text" in _columns(cells):
                return number, delimiter, cells
    raise UsageError(
        f"{path} has no column called text; it starts with {first[:60]!r}. Add a header such as text,label."
    )


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().strip("\ufeff").casefold() for cell in cells]


def _columns(cells: list[str]) -> dict[str, int]:
    names = _names(cells)
    found = {column: [names.index(name) for name in wanted if name in names] for column, wanted in _COLUMNS.items()}
    return {column: indices[0] for column, indices in found.items() if indices}


def _example(place: str, record: dict[str, Any]) -> Example:
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if not isinstance(value, str | int | float | None):
            raise UsageError(f"{place}: its {name} is a list or an object. Give one text or number.")
        # Python's JSON writer puts NaN for an empty cell of a data frame.
        cells[name] = None if value is None or value != value else str(value).strip() or None
        if re.search("[\ud800-\udfff]", cells[name] or ""):
            raise UsageError(f"{place}: its {name} holds half of an escaped character. Mend or remove it.")
    if not cells.get("text"):
        raise UsageError(f"{place}: it has no text. Fill that in, or remove the line.")
    return Example(place, **cells)
