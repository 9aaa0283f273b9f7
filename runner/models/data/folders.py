"""A folder of images or audio as examples."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from runner.models.data.cells import cell_text
from runner.models.data.media_cells import AUDIO, IMAGES
from runner.models.data.records import MAX_BYTES, SUFFIXES
from runner.models.data.text import UNICODE, read_text
from runner.pipeline.records import MAX_CHARACTERS
from runner.schema.examples import Example

_HIDDEN = (".", "__MACOSX", "Thumbs.db")
# LibriSpeech lists a folder's transcripts in such a file, each after its recording's name.
_LISTS = ".trans.txt"


class MediaFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files = sorted(_visible_files(folder))
        images, audio = ([file for file in self.files if file.suffix.lower() in kinds] for kinds in (IMAGES, AUDIO))
        self._is_audio = len(audio) > len(images)
        self._media = audio if self._is_audio else images
        self.unread = set(self.files) - set(self._media)
        self._texts = {file.with_suffix(""): file for file in self.unread if file.suffix.lower() == ".txt"}
        self._lists = {file.parent: file for file in self.unread if file.name.endswith(_LISTS)}

    @property
    def table(self) -> Path | None:
        """The table that lists the folder's examples, as Hugging Face's datasets keep it."""
        tables = (
            file for file in self.files if file.stem.lower() == "metadata" and file.suffix.lower() in SUFFIXES[1:]
        )
        return next((file for file in tables if file.parent == self._folder), None)

    def label_of(self, file: Path) -> str | None:
        parts = file.relative_to(self._folder).parts if file.is_relative_to(self._folder) else ()
        return parts[0] if len(parts) > 1 else None

    def examples(self) -> Iterator[Example]:
        listed = functools.lru_cache(1)(self._listed)
        for file in self._media:
            if not self._is_audio:
                yield Example(str(file), image=file, label=self.label_of(file))
                continue
            beside = self._texts.get(file.with_suffix(""))
            transcript = self._read(beside, 4 * MAX_CHARACTERS) if beside else listed(file.parent).get(file.stem)
            text = cell_text(str(file), "transcript", transcript)
            yield Example(str(file), text, label=self.label_of(file), audio=file)

    def _listed(self, folder: Path) -> dict[str, str]:
        lines = self._read(self._lists[folder], MAX_BYTES).splitlines() if folder in self._lists else ()
        return {name: text for name, _, text in (line.partition(" ") for line in lines)}

    def _read(self, file: Path, most: int) -> str:
        self.unread.discard(file)
        return read_text(file, most, "Shorten it.", UNICODE)


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        yield from (Path(parent, name) for name in names if not name.startswith(_HIDDEN))
