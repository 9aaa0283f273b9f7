"""What lies beside the prepared inputs for judging answers: the cases, their right answers, and the reader."""

import functools
import itertools
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runner.codec import decode, encode
from runner.pipeline.batcher import split
from runner.pipeline.decoders import Decoder
from runner.pipeline.records import Answer, Arrays, Record
from runner.pipeline.settings import SETTINGS_FILE, Settings, TextSettings
from runner.pipeline.tokens import TOKENIZER_FILE, Tokenizer
from runner.schema.examples import Case

# Holds the pipeline's settings, and the tokenizer or processor.
READER_FOLDER = "reader"
_CASES = "cases.jsonl"
_ANSWERS = "answers.jsonl"
_RECORDS = "records.jsonl"
_MEDIA = "media"


def write_cases(folder: Path, cases: Iterable[Case]) -> None:
    _write_lines(folder / _CASES, cases)


def write_answers(folder: Path, answers: Iterable[Answer]) -> None:
    _write_lines(folder / _ANSWERS, answers)


def write_records(folder: Path, records: Iterable[Record]) -> None:
    """With copies of their images and recordings, since the user's may move while this folder is cached."""
    (folder / _MEDIA).mkdir()
    kept = [dict(record) for record in records]
    for number, record in enumerate(kept):
        for field in record.keys() & {"image", "audio"}:
            name = f"{_MEDIA}/{number}{Path(record[field]).suffix}"
            shutil.copyfile(record[field], folder / name)
            record[field] = name
    _write_lines(folder / _RECORDS, kept)


class Cases:
    """Without a folder, or for made-up inputs, there are none."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder if folder and (folder / _CASES).exists() else None

    def __bool__(self) -> bool:
        return self._folder is not None

    def __iter__(self) -> Iterator[Case]:
        """Blank ones follow the last, without end."""
        for line in self._lines(_CASES):
            yield decode(Case, line)
        while True:
            yield Case()

    def right_answers(self) -> Iterator[Answer]:
        return self._lines(_ANSWERS)

    def records(self) -> Iterator[Record]:
        for record in self._lines(_RECORDS):
            assert self._folder is not None
            yield record | {field: self._folder / record[field] for field in record.keys() & {"image", "audio"}}

    @functools.cached_property
    def settings(self) -> Settings:
        if self._folder and (self._folder / READER_FOLDER / SETTINGS_FILE).exists():
            return Settings.load(self._folder / READER_FOLDER)
        return Settings()

    @functools.cached_property
    def tokenizer(self) -> Tokenizer | None:
        reader = self.settings.reader
        if self._folder is None or reader.text is None:
            return None
        return Tokenizer(self._folder / READER_FOLDER, reader.text, reader.trust_remote_code)

    def spell(self, token: Any) -> str:
        """For a message."""
        return self._speller.decode([int(token)], special=True).strip() if self._speller else str(int(token))

    def speller(self) -> Callable[[Sequence[int]], str]:
        """For a timed process. Its spaces may differ from those of `tokenizer`."""
        assert self._speller is not None
        return self._speller.decode

    @functools.cached_property
    def _speller(self) -> Tokenizer | None:
        """Without transformers where that can be, as it takes seconds to import."""
        if self._folder and (self._folder / READER_FOLDER / TOKENIZER_FILE).exists():
            return Tokenizer(self._folder / READER_FOLDER, TextSettings(), trust_remote_code=False)
        return self.tokenizer

    def _lines(self, name: str) -> Iterator[Any]:
        if self._folder:
            with (self._folder / name).open("rb") as lines:
                yield from map(json.loads, lines)


class AnswerCollector:
    """Turns the outputs of batch after batch into answers. A record's rows may lie in several batches."""

    def __init__(self, decoder: Decoder, cases: Iterable[Case]) -> None:
        self._decoder, self._cases = decoder, iter(cases)
        self._case: Case | None = None
        self._rows: list[Arrays] = []

    def add(self, outputs: Mapping[str, np.ndarray], counted: np.ndarray) -> Iterator[tuple[Case, Answer]]:
        for row in itertools.compress(split(dict(outputs), len(counted)), counted):
            case = self._case = self._case or next(self._cases)
            self._rows.append(row)
            if len(self._rows) == len(case.layout.windows):
                rows, self._rows, self._case = self._rows, [], None
                yield case, self._decoder.decode(case.layout, rows)


def _write_lines(file: Path, values: Iterable[object]) -> None:
    with file.open("w") as lines:
        lines.writelines(f"{encode(value)}\n" for value in values)
