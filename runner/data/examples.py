"""Reads the user's own examples as people save them. A bad one is named by its line."""

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from runner.data.tables import column_name, read_table
from runner.data.text import read_text
from runner.errors import UsageError
from runner.files import digest, file_digest
from runner.schema.examples import Example

MAX_EXAMPLES = 100_000
MAX_BYTES = 256 * 2**20
MAX_CHARACTERS = 1_000_000

_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
# The names that each column may have, best first.
_COLUMNS = {"text": ("text", "sentence", "prompt"), "pair": ("text_pair",), "label": ("label", "labels")}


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
    if path.exists() and path.suffix.lower() not in readers:
        raise UsageError(f"inputs: {path} is no .txt, .jsonl or .csv file, nor a folder of images. Save it as one.")
    text = read_text(path, MAX_BYTES, "Take a sample of it.")
    return readers[path.suffix.lower()](path, text)


def _plain(path: Path, text: str) -> Iterator[Example]:
    lines = enumerate(text.split("\n"), 1)
    return (_example(f"{path}, line {number}", {"text": line}) for number, line in lines if line.strip())


def _json_lines(path: Path, text: str) -> Iterator[Example]:
    for line in _plain(path, text):
        try:
            record = json.loads(str(line.text))
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it cannot be read")
            raise UsageError(f"{line.place}: no valid JSON ({reason}). Put one object on each line.") from error
        record = {"text": record} if isinstance(record, str) else record
        if not isinstance(record, dict):
            raise UsageError(f'{line.place}: no JSON object. Write {{"text": "…", "label": "…"}} on each line.')
        # Reversed, so that of two keys with one name the first counts.
        yield _example(line.place, {column_name(key): value for key, value in reversed(record.items())})


def _table(path: Path, text: str) -> Iterator[Example]:
    table = read_table(path, text, lambda names: list(_columns(names).values()), "column called text")
    used = _columns(list(map(column_name, table.header))).values()
    return (_example(place, {name: cells.get(name) for name in used}) for place, cells in table.rows)


def _columns(names: Collection[str]) -> dict[str, str]:
    """For each field of an Example, the column that fills it. Empty if there is no column of text."""
    found = {field: [name for name in wanted if name in names] for field, wanted in _COLUMNS.items()}
    return {field: present[0] for field, present in found.items() if present} if found["text"] else {}


def _example(place: str, record: Mapping[str, object]) -> Example:
    cells = {field: _cell(place, field, record[name]) for field, name in _columns(record).items()}
    if not cells.get("text"):
        raise UsageError(f"{place}: it has no text. Fill that in, or remove the line.")
    return Example(place, cells["text"], cells.get("pair"), label=cells.get("label"))


def _cell(place: str, field: str, value: object) -> str | None:
    if not isinstance(value, str | int | float | None):
        raise UsageError(f"{place}: its {field} is a list or an object. Give one text or number.")
    # Python's JSON writer puts NaN for an empty cell of a data frame.
    text = "" if value is None or value != value else str(value).strip()
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{place}: longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", text):
        raise UsageError(f"{place}: its {field} holds half of an escaped character. Mend or remove it.")
    return text or None
