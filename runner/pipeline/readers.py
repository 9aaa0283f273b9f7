"""Chooses the reader, which turns a record into the model's arrays."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from runner.pipeline.images import ImageAndTextReader, ImageReader
from runner.pipeline.recordings import RecordingReader
from runner.pipeline.records import InputError, Item, Record, check_fields
from runner.pipeline.settings import ReaderKind, Settings
from runner.pipeline.texts import TextReader
from runner.pipeline.tokens import Tokenizer


class Reader(Protocol):
    @property
    def fields(self) -> Sequence[str]:
        """Those that a record may have, the main one first."""

    @property
    def tokenizer(self) -> Tokenizer | None: ...

    def read(self, record: Record) -> Item:
        """Raises InputError."""


class ArrayReader:
    """For a model without a tokenizer or processor."""

    fields = ("arrays",)
    tokenizer = None

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._names = settings.reader.inputs

    def read(self, record: Record) -> Item:
        check_fields(record, self.fields)
        if not isinstance(given := record.get("arrays"), Mapping):
            raise InputError(f"it has no arrays. Give an object with {', '.join(self._names)}.")
        check_fields(given, self._names)
        return Item([{name: _numbers(given, name) for name in self._names}])


_READERS: dict[ReaderKind, Callable[[Path, Settings], Reader]] = {
    "arrays": ArrayReader,
    "texts": TextReader,
    "images": ImageReader,
    "texts with images": ImageAndTextReader,
    "recordings": RecordingReader,
}


def open_reader(folder: Path, settings: Settings) -> Reader:
    return _READERS[settings.reader.kind](folder, settings)


def _numbers(given: Record, name: str) -> np.ndarray:
    try:
        if (array := np.array([given.get(name)])).dtype.kind in "biuf":
            return array
    except ValueError:
        pass
    raise InputError(f"its {name} is missing, or no array of numbers. Give one.")
