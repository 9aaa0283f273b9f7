"""Which of the user's examples a job uses, and in which order."""

import dataclasses
import random
from collections.abc import Collection, Iterator
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.examples import MAX_EXAMPLES, ExampleReader
from runner.models.data.survey import survey
from runner.schema.examples import Columns, Example

# Files are often sorted, and the first batches are timed and calibrated on. So this many come in a seeded order.
_SHUFFLED = 4096


def sample_size(path: Path, columns: Columns, most: int | None) -> int:
    """How many examples a job uses, given `max_examples`. Raises UsageError."""
    count = survey(path, columns).count
    size = min(count, most or count)
    if size > MAX_EXAMPLES:
        raise UsageError(
            f"{path} has {count:,} examples, and the limit of a job is {MAX_EXAMPLES:,}. Take a seeded sample with "
            "max_examples=1000, or another number within that limit."
        )
    return size


def sample_examples(path: Path, columns: Columns, most: int | None, seed: int, folder: Path) -> Iterator[Example]:
    """Images and audio that are bytes in the table become files in `folder`."""
    chosen = random.Random(seed).sample(range(survey(path, columns).count), sample_size(path, columns, most))
    shuffled = dict(_examples_at(path, columns, set(chosen[:_SHUFFLED]), folder))
    for index in chosen[:_SHUFFLED]:
        yield shuffled[index]
    for _, example in _examples_at(path, columns, set(chosen[_SHUFFLED:]), folder):
        yield example


def _examples_at(path: Path, columns: Columns, indices: Collection[int], folder: Path) -> Iterator[tuple[int, Example]]:
    """Each with its index, in the file's order."""
    if not indices:
        return
    for index, example in enumerate(ExampleReader(path, columns).examples()):
        if index in indices:
            yield index, _with_file(example, folder)


def _with_file(example: Example, folder: Path) -> Example:
    name = example.image or example.audio
    if example.content is None or name is None:
        return example
    file = folder / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(example.content)
    if example.image:
        return dataclasses.replace(example, image=file, content=None)
    return dataclasses.replace(example, audio=file, content=None)
