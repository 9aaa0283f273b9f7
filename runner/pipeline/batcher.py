"""Puts rows together into a batch, and takes each row's outputs apart again."""

import math
from collections.abc import Sequence

import numpy as np

from runner.pipeline.records import DECODER_START, Arrays
from runner.pipeline.settings import ReaderSettings, RuntimeSettings, TextSettings

_FOR_EACH_TOKEN = ("_ids", "attention_mask", "pooling_mask")


def plan_batches(rows: Sequence[Arrays], settings: RuntimeSettings) -> list[list[int]]:
    """The rows' numbers. Rows of like length go together, and the longest first, so that the streams end together."""
    most_rows = settings.fixed_batch_size or math.ceil(min(len(rows), settings.batch_size) / settings.streams)
    lengths = [row["input_ids"].size if "input_ids" in row else next(iter(row.values())).size for row in rows]
    waiting = sorted(range(len(rows)), key=lambda number: -lengths[number])
    batches = []
    while waiting:
        count = most_rows
        if settings.batch_tokens and "input_ids" in rows[waiting[0]] and not settings.fixed_batch_size:
            count = min(count, max(settings.batch_tokens // lengths[waiting[0]], 1))
        batches.append(waiting[:count])
        waiting = waiting[count:]
    return batches


def collate(rows: Sequence[Arrays], settings: ReaderSettings) -> Arrays:
    """The model's inputs, and no others. Shorter rows are padded."""
    text = settings.text if settings.text and "input_ids" in settings.inputs else TextSettings()
    batch = {}
    for name in settings.inputs:
        if name == DECODER_START and settings.decoder_start:
            batch[name] = np.tile(np.array(settings.decoder_start, np.int64), (len(rows), 1))
        elif name.endswith(_FOR_EACH_TOKEN):
            filling = text.pad_id if name == "input_ids" else 0
            batch[name] = stack([row[name] for row in rows], filling, text.pad_left, text.fixed_length)
        else:
            batch[name] = stack([row[name] for row in rows])
    return batch


def fill_up(rows: Sequence[Arrays], size: int) -> list[Arrays]:
    """With repeats, which change neither a batch's padding nor the ranges that dynamic int8 finds in it."""
    return [rows[number % len(rows)] for number in range(size)]


def stack(
    arrays: Sequence[np.ndarray], filling: float = 0, left: bool = False, length: int | None = None
) -> np.ndarray:
    """Joins them along the first axis, and pads the others to the largest size. `length` sets that of the second."""
    shape = [max(sizes) for sizes in zip(*(array.shape for array in arrays), strict=True)]
    if length:
        shape[1] = length
    if all(list(array.shape[1:]) == shape[1:] for array in arrays):
        return np.concatenate(arrays)
    joined, first = np.full((sum(map(len, arrays)), *shape[1:]), filling, arrays[0].dtype), 0
    for array in arrays:
        place = (slice(-size, None) if left else slice(size) for size in array.shape[1:])
        joined[(slice(first, first + len(array)), *place)] = array
        first += len(array)
    return joined


def split(outputs: Arrays, size: int) -> list[Arrays]:
    """Each row gets the whole of an output that has no row for each."""
    return [
        {name: array[row] if array.shape[:1] == (size,) else array for name, array in outputs.items()}
        for row in range(size)
    ]
