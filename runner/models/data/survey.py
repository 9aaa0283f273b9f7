"""What a file of examples holds, found before any job so that a bad one is refused at once."""

import functools
import os
import statistics
from dataclasses import dataclass
from pathlib import Path

from runner.errors import UsageError
from runner.files import digest, file_digest
from runner.models.data.columns import Roles
from runner.models.data.examples import ExampleReader, read_examples
from runner.schema.examples import Columns, Example

MAX_AUDIO_SECONDS = 600


@dataclass(frozen=True)
class Survey:
    count: int
    labelled: int
    transcribed: int
    # The columns that were used. A JSON file's lines may differ in them, and a plain file or a folder has none.
    roles: list[Roles]
    # The least, the median and the greatest length, in `unit`. Empty for images.
    lengths: list[float]
    unit: str
    unused_columns: list[str]
    # Whatever else was passed over, in words.
    left_out: list[str]
    has_files: bool


def survey(path: Path, columns: Columns) -> Survey:
    """Raises UsageError."""
    changed = [path, *(Path(folder) for folder, _, _ in os.walk(path))]
    stamp = tuple((stat.st_mtime_ns, stat.st_size) for stat in (entry.stat() for entry in changed if entry.exists()))
    return _survey(path.absolute(), columns, stamp)


@functools.lru_cache(16)
def _survey(path: Path, columns: Columns, stamp: object) -> Survey:
    reader, has_files = ExampleReader(path, columns), False
    count = labelled = transcribed = 0
    characters: list[float] = []
    seconds: list[float] = []
    for example in reader.examples():
        count, labelled = count + 1, labelled + (example.label is not None)
        transcribed += bool(example.audio and example.text)
        has_files |= _file_of(example) is not None
        if example.audio and _file_of(example):
            seconds.append(_seconds(example.audio))
        texts = (example.text, example.pair, *(message["content"] for message in example.messages or ()))
        if length := sum(len(text) for text in texts if text):
            characters.append(length)
    sizes, unit = (seconds, "seconds") if seconds else (characters, "characters")
    lengths = [min(sizes), statistics.median_low(sizes), max(sizes)] if sizes else []
    return Survey(
        count, labelled, transcribed, reader.roles, lengths, unit, reader.unused_columns, reader.left_out, has_files
    )


def examples_fingerprint(path: Path, columns: Columns) -> str:
    """Covers the images and audio that a table names, and the transcripts that lie beside audio."""
    found = survey(path, columns)
    if not found.has_files:
        # The first release read such a file without its second text or its chat, so those results must not resume.
        read_anew = any(roles.messages or roles.pair not in (None, "text_pair") for roles in found.roles)
        return digest([file_digest(path), "whole"]) if read_anew else file_digest(path)
    files = ((example, _file_of(example)) for example in read_examples(path, columns))
    return digest(
        [
            (example.label, file and file_digest(file), *filter(None, (example.text, example.pair, example.messages)))
            for example, file in files
        ]
    )


def _file_of(example: Example) -> Path | None:
    """A table of texts may name files that are elsewhere. Only a model that needs them misses them."""
    file = example.image or example.audio
    return file if file and os.path.isfile(file) else None  # noqa: PTH113  Path raises on a long name.


def _seconds(file: Path) -> float:
    import soundfile

    try:
        seconds = soundfile.info(file).duration
    except soundfile.LibsndfileError as error:
        raise UsageError(f"{file} cannot be read as audio ({error.error_string}) Save it as WAV.") from error
    if not 0 < seconds <= MAX_AUDIO_SECONDS:
        raise UsageError(f"{file} lasts {seconds:,.0f} s, and the limit is {MAX_AUDIO_SECONDS}. Cut it, or remove it.")
    return seconds
