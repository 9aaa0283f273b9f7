"""What a file of examples holds, found before any job so that a bad one is refused at once."""

import functools
import hashlib
import io
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from runner.errors import UsageError
from runner.files import digest, file_digest
from runner.models.data.columns import Roles
from runner.models.data.examples import ExampleReader
from runner.schema.examples import Columns, Example

MAX_AUDIO_SECONDS = 600


@dataclass(frozen=True)
class Survey:
    count: int
    # Rows that were skipped, and are not in `count`.
    blank: int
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
    # Whether any of the images or audio are there to be read.
    has_media: bool


def survey(path: Path, columns: Columns) -> Survey:
    """Raises UsageError."""
    changed = [path, *(Path(folder) for folder, _, _ in os.walk(path))]
    stamp = tuple((stat.st_mtime_ns, stat.st_size) for stat in (entry.stat() for entry in changed if entry.exists()))
    return _survey(path.absolute(), columns, stamp)


@functools.lru_cache(16)
def _survey(path: Path, columns: Columns, stamp: object) -> Survey:
    reader = ExampleReader(path, columns)
    count = labelled = transcribed = 0
    has_media = False
    # How many have each length. A list would grow with the file.
    characters: Counter[float] = Counter()
    seconds: Counter[float] = Counter()
    for example in reader.examples():
        count += 1
        labelled += example.label is not None or example.answers is not None
        transcribed += bool(example.audio and example.text)
        if example.content or _file_of(example):
            has_media = True
            if example.audio:
                seconds[_seconds(example)] += 1
        texts = (example.text, example.pair, *(message["content"] for message in example.messages or ()))
        if length := sum(len(text) for text in texts if text):
            characters[length] += 1
    return Survey(
        count=count,
        blank=reader.blank,
        labelled=labelled,
        transcribed=transcribed,
        roles=reader.roles,
        lengths=_least_median_greatest(seconds or characters),
        unit="seconds" if seconds else "characters",
        unused_columns=reader.unused_columns,
        left_out=reader.left_out,
        has_media=has_media,
    )


def _least_median_greatest(counts: Counter[float]) -> list[float]:
    lengths = sorted(counts)
    half, seen = counts.total() / 2, 0
    for length in lengths:
        seen += counts[length]
        if seen >= half:
            return [lengths[0], length, lengths[-1]]
    return []


def examples_fingerprint(path: Path, columns: Columns) -> str:
    """Covers the images and audio that a table names, and the transcripts that lie beside audio."""
    found = survey(path, columns)
    if not found.has_media:
        # The first release read such a file without its second text or its chat, so those results must not resume.
        read_anew = any(roles.messages or roles.pair not in (None, "text_pair") for roles in found.roles)
        return digest([file_digest(path), "whole"]) if read_anew else file_digest(path)
    parts = []
    for example in ExampleReader(path, columns).examples():
        texts = filter(None, (example.text, example.pair, example.messages, example.answers))
        parts.append((example.label, _media_digest(example), *texts))
    return digest(parts)


def _media_digest(example: Example) -> str | None:
    if example.content:
        return hashlib.sha256(example.content).hexdigest()
    file = _file_of(example)
    return file_digest(file) if file else None


def _file_of(example: Example) -> Path | None:
    """A table of texts may name files that are elsewhere. Only a model that needs them misses them."""
    file = example.image or example.audio
    return file if file and os.path.isfile(file) else None  # noqa: PTH113  Path raises on a long name.


def _seconds(example: Example) -> float:
    import soundfile

    name = example.place if example.content else example.audio
    try:
        seconds = soundfile.info(io.BytesIO(example.content) if example.content else example.audio).duration
    except soundfile.LibsndfileError as error:
        raise UsageError(f"{name} cannot be read as audio ({error.error_string}) Save it as WAV.") from error
    if not 0 < seconds <= MAX_AUDIO_SECONDS:
        raise UsageError(f"{name} lasts {seconds:,.0f} s, and the limit is {MAX_AUDIO_SECONDS}. Cut it, or remove it.")
    return seconds
