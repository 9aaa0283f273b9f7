"""Many records through a model that generates, in batches of like lengths."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from runner.pipeline.generation import Output, Rules
from runner.pipeline.records import Answer, Arrays, InputError, Record

# The texts of this many batches are sorted together. Recordings and images are too large to keep so many.
_SORTED_BATCHES = 16


@dataclass(frozen=True)
class Writing:
    """One record, ready to be answered."""

    prompt: Arrays
    rules: Rules
    output: Output
    truncated: bool

    def answer(self) -> Answer:
        return self.output.answer() | ({"truncated": True} if self.truncated else {})


def write_in_batches(
    records: Iterable[Record | InputError],
    begin: Callable[[Record], Writing],
    write: Callable[[list[Writing]], None],
    batch_size: int,
    *,
    sorts: bool,
) -> Iterator[Answer | InputError]:
    """In the records' order. `begin` may raise InputError, which then stands in the place of the answer."""
    remaining, count = iter(records), batch_size * _SORTED_BATCHES if sorts and batch_size > 1 else batch_size
    while begun := [_begun(record, begin) for record in itertools.islice(remaining, count)]:
        ready = [writing for writing in begun if isinstance(writing, Writing)]
        ready.sort(key=lambda writing: sum(array.size for array in writing.prompt.values()))
        write(ready)
        yield from (writing.answer() if isinstance(writing, Writing) else writing for writing in begun)


def _begun(record: Record | InputError, begin: Callable[[Record], Writing]) -> Writing | InputError:
    if isinstance(record, InputError):
        return record
    try:
        return begin(record)
    except InputError as error:
        return error
