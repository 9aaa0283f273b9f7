"""Which of the user's examples a job uses, and in which order."""

import random
from collections.abc import Iterator
from pathlib import Path

from runner.models.data.examples import read_examples
from runner.models.data.survey import survey
from runner.schema.examples import Columns, Example

# Files are often sorted, and the first batches are timed and calibrated on. So this many come in a seeded order.
_SHUFFLED = 4096


def sample_examples(path: Path, columns: Columns, most: int | None, seed: int) -> Iterator[Example]:
    count = survey(path, columns).count
    chosen = random.Random(seed).sample(range(count), min(count, most or count))
    early, late = {index: place for place, index in enumerate(chosen[:_SHUFFLED])}, set(chosen[_SHUFFLED:])
    first = {early[index]: example for index, example in enumerate(read_examples(path, columns)) if index in early}
    yield from (first[place] for place in range(len(first)))
    if late:
        yield from (example for index, example in enumerate(read_examples(path, columns)) if index in late)
