"""Reads the user's own examples as people save them. A bad one is named by its line."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.cells import make_example
from runner.models.data.columns import Ambiguous, Roles, find_roles, missing_columns
from runner.models.data.folders import MediaFolder
from runner.models.data.media_cells import AUDIO, IMAGES
from runner.models.data.records import RecordReader
from runner.models.data.tables import NoHeader
from runner.schema.examples import Columns, Example

# A job uses at most MAX_EXAMPLES. They may be a sample of a file that has up to MAX_ROWS.
MAX_EXAMPLES = 100_000
MAX_ROWS = 10_000_000


def read_examples(path: Path, columns: Columns | None = None) -> Iterator[Example]:
    """All of a file that is small enough for one job. Raises UsageError."""
    return ExampleReader(path, columns or Columns(), MAX_EXAMPLES).examples()


class ExampleReader:
    """Once all examples have been read, its attributes say what was used and what was not."""

    def __init__(self, path: Path, columns: Columns, max_rows: int = MAX_ROWS) -> None:
        self._path, self._columns, self._max_rows = path, columns, max_rows
        self.blank = 0
        self.roles: list[Roles] = []
        self.unused_columns: list[str] = []
        self.left_out: list[str] = []

    def examples(self) -> Iterator[Example]:
        path, count = self._path, 0
        try:
            for count, example in enumerate(self._of_folder() if path.is_dir() else self._of_file(path), 1):
                self._refuse_beyond_limit(count)
                yield example
        except OSError as error:
            raise UsageError(f"inputs: {path} cannot be read: {error.strerror}. Check the path.") from error
        if not count and self.blank:
            raise UsageError(f"{path} holds only blank examples. Fill them in, or choose with columns.text=NAME.")
        if not count:
            wanted = f"images or audio ({', '.join(IMAGES + AUDIO)})" if path.is_dir() else "examples"
            raise UsageError(f"{path} holds no {wanted}. Add some, or name another path.")

    def _refuse_beyond_limit(self, rows: int) -> None:
        if rows > self._max_rows:
            raise UsageError(f"{self._path} has more than the limit of {self._max_rows:,} rows. Use a part of it.")

    def _of_folder(self) -> Iterator[Example]:
        folder = MediaFolder(self._path)
        if (table := folder.table) and (self._columns != Columns() or _lists_files(table)):
            folder.unread = set(folder.files) - {table}
            for example in self._of_file(table):
                file = example.image or example.audio or table
                folder.unread.discard(file)
                yield dataclasses.replace(example, label=example.label or folder.label_of(file))
        elif self._columns != Columns():
            raise UsageError(f"`columns` chooses from a table, and {self._path} has no metadata.csv. Drop `columns`.")
        else:
            yield from folder.examples()
        if unread := folder.unread:
            first = min(unread).relative_to(self._path)
            self.left_out.append(f"{len(unread):,} other files, such as {first}" if len(unread) > 1 else str(first))

    def _of_file(self, path: Path) -> Iterator[Example]:
        reader = RecordReader(path, self._columns)
        filled: dict[Roles, None] = {}
        names: dict[str, None] = {}
        for place, record in reader.records():
            try:
                made = make_example(place, record, find_roles(tuple(record), self._columns), path.parent)
            except Ambiguous as error:
                raise UsageError(f"{path}: {error}") from error
            names |= {name: None for name, cell in record.items() if cell or not name.startswith("unnamed ")}
            if made is None:
                self.blank += 1
                self._refuse_beyond_limit(self.blank)
                continue
            example, roles = made
            filled[roles] = None
            yield example
        if names and (missing := missing_columns(list(names), self._columns)):
            raise UsageError(f"{missing[0]}: {path} has no such column. Choose from {', '.join(names)}.")
        used = {name for roles in filled for name in (*vars(roles).values(), *roles.labels)}
        self.roles = list(filled) if reader.has_columns else []
        self.unused_columns = [name for name in names if name not in used]
        self.left_out += reader.left_out


def _lists_files(table: Path) -> bool:
    try:
        return any(example.image or example.audio for example in ExampleReader(table, Columns()).examples())
    except NoHeader:
        # A table that names no files is not about these examples. One that is damaged further down is.
        return False
