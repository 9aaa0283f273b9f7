"""A run's shipped folder as a zip file. It is sent as it is read, and not compressed: weights hardly shrink."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.cli.web.forms.decide import SHIP_FOLDER

_CHUNK_BYTES = 2**20


def shipped_files(run: Path) -> list[Path]:
    """A link could lead out of the run's folder."""
    found = (file for file in sorted((run / SHIP_FOLDER).rglob("*")) if file.is_file())
    return [file for file in found if file.resolve().is_relative_to(run.resolve())]


def zipped(run: Path) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for file in shipped_files(run):
            entry = zipfile.ZipInfo.from_file(file, file.relative_to(run))
            with file.open("rb") as source, archive.open(entry, "w") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    target.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
