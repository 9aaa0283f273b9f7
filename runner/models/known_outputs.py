"""The reference's outputs for single examples, which the jobs of one race share whatever their batch size."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np

from runner.files import write_atomically
from runner.pipeline.records import Arrays

# Larger outputs, such as a whole vocabulary's for each token, would fill the disk.
_MOST_BYTES = 64 * 2**10


def recall_or_run(folder: Path, inputs: Arrays, run: Callable[[Arrays], Arrays]) -> Arrays:
    """`folder` belongs to one model and one set of libraries."""
    key = hashlib.sha256()
    for name, array in inputs.items():
        key.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    file = folder / f"{key.hexdigest()}.npz"
    if file.exists():
        with np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    outputs = run(inputs)
    if sum(array.nbytes for array in outputs.values()) <= _MOST_BYTES:
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **outputs)
        write_atomically(file, content.getvalue())
    return outputs
