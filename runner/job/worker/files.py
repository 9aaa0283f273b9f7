"""The arrays that one worker leaves for another: batches in a file, which are written and read one at a time."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from runner.pipeline.records import Arrays

INPUTS = "inputs.npz"
REFERENCE = "reference.npz"


class BatchWriter:
    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(path, "w")
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._archive.close()

    def add(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            with self._archive.open(f"{self._count}/{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
        self._count += 1


class Batches(Sequence[Arrays]):
    def __init__(self, path: Path) -> None:
        self._stored = np.load(path, allow_pickle=False)
        names: dict[str, list[str]] = {}
        for entry in self._stored.files:
            names.setdefault(entry.partition("/")[0], []).append(entry)
        self._entries = list(names.values())

    def __len__(self) -> int:
        return len(self._entries)

    def sizes(self) -> list[int]:
        """Each batch's bytes, without reading it."""
        archive = self._stored.zip
        return [sum(archive.getinfo(f"{entry}.npy").file_size for entry in entries) for entries in self._entries]

    def __getitem__(self, index: Any) -> Any:
        return {entry.partition("/")[2]: self._stored[entry] for entry in self._entries[index]}
