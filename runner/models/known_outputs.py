"""The reference's outputs for single rows, each computed once.

Rows of one shape need no padding, so a batch of them gives what each would alone, and in half the time. The jobs of a
race also share the outputs, through a folder.
"""

import hashlib
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from runner.files import write_atomically
from runner.pipeline.records import Arrays

# Larger outputs, such as a whole vocabulary's for each token, would fill the memory and the disk.
_MOST_BYTES = 64 * 2**10
_ROWS_AHEAD, _BATCH_TOKENS = 2560, 512


def recall_or_run(folder: Path | None, inputs: Arrays, run: Callable[[Arrays], Arrays]) -> Arrays:
    """`folder` belongs to one model and one set of libraries."""
    if file := _stored(folder, key := _key(inputs)):
        with np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    outputs = run(inputs)
    _store(folder, key, outputs)
    return outputs


class RowOutputs:
    """Computes each row together with later ones of its shape."""

    def __init__(self, run: Callable[[Arrays], Arrays], upcoming: Iterator[Arrays], folder: Path | None) -> None:
        """`upcoming` are the texts' rows that will be asked for."""
        self._run, self._upcoming, self._folder = run, upcoming, folder
        self._asked = 0
        # By shape, and then by key.
        self._waiting: dict[str, dict[str, Arrays]] = {}
        self._ready: dict[str, Arrays] = {}
        self._can_batch = False

    def of(self, row: Arrays) -> Arrays:
        if self._asked % _ROWS_AHEAD == 0:
            for later in itertools.islice(self._upcoming, _ROWS_AHEAD):
                if not _stored(self._folder, key := _key(later)):
                    self._waiting.setdefault(_shape(later), {})[key] = later
        self._asked += 1
        return self._ready.pop(_key(row), None) or recall_or_run(self._folder, row, self._run_with_others)

    def _run_with_others(self, row: Arrays) -> Arrays:
        alike = self._waiting.get(_shape(row), {})
        alike.pop(_key(row), None)
        others = list(alike)[: _BATCH_TOKENS // row["input_ids"].size] if self._can_batch and alike else []
        rows = [row, *map(alike.pop, others)]
        outputs = self._run({name: np.concatenate([one[name] for one in rows]) for name in row})
        for number, key in enumerate(others, 1):
            self._ready[key] = {name: array[number : number + 1] for name, array in outputs.items()}
            _store(self._folder, key, self._ready[key])
        if others:
            outputs = {name: array[:1] for name, array in outputs.items()}
        self._can_batch = _is_small(outputs) and all(array.shape[:1] == (1,) for array in outputs.values())
        return outputs


def _stored(folder: Path | None, key: str) -> Path | None:
    return file if folder and (file := folder / f"{key}.npz").exists() else None


def _store(folder: Path | None, key: str, outputs: Arrays) -> None:
    if folder and _is_small(outputs):
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **outputs)
        write_atomically(folder / f"{key}.npz", content.getvalue())


def _shape(row: Arrays) -> str:
    return str([(name, array.dtype, array.shape) for name, array in row.items()])


def _key(row: Arrays) -> str:
    return hashlib.sha256(b"".join([_shape(row).encode(), *(array.tobytes() for array in row.values())])).hexdigest()


def _is_small(outputs: Arrays) -> bool:
    return sum(array.nbytes for array in outputs.values()) <= _MOST_BYTES
