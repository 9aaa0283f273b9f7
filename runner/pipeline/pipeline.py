"""record → reader → batcher → runtime → decoder → answer. Any number of threads may share one pipeline."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

import numpy as np

from runner.pipeline.batcher import collate, fill_up, plan_batches, split
from runner.pipeline.decoders import Decoder
from runner.pipeline.generation import Output, Sampling, generate_all, refuse_unhonoured, rules_for
from runner.pipeline.readers import open_reader
from runner.pipeline.records import Answer, Arrays, InputError, Item, Record
from runner.pipeline.settings import Settings
from runner.pipeline.writing import Writing, write_in_batches

# Long texts are read into many rows. No more than about this many wait at a time.
_MOST_ROWS = 2048


class Pipeline:
    """`runtime` has `run(inputs)`, which returns a list of outputs, or it satisfies generation.Generates.

    It gets one call at a time, unless its attribute `callers` allows more. `exact` is a second such runtime, for
    the near-ties that `redo_margin` defines.
    """

    def __init__(self, folder: Path, settings: Settings, runtime: Any, exact: Any = None) -> None:
        self.settings, self.runtime, self._exact = settings, runtime, exact
        self.reader = open_reader(folder, settings)
        self._decoder = Decoder(settings.decoder, self.reader.tokenizer)
        self._runtime_lock = threading.Semaphore(getattr(runtime, "callers", 1))
        self._map = ThreadPoolExecutor(settings.runtime.streams).map if settings.runtime.streams > 1 else map

    def answers(self, records: Iterable[Record | InputError]) -> Iterator[Answer | InputError]:
        """For a forward pass, in the records' order. An error stands in the place of a record that has no answer."""
        size = max(self.settings.runtime.batch_size, self.settings.runtime.sorted_records)
        # The libraries that decode images and audio let other threads run meanwhile. Tokenizers do not.
        map_records = map if self.settings.reader.kind == "texts" else self._map
        remaining = iter(records)
        while group := list(itertools.islice(remaining, size)):
            items: list[Item | InputError] = []
            rows: list[Arrays] = []
            for item in map_records(self._read, group):
                items.append(item)
                if isinstance(item, Item):
                    rows += item.rows
                if len(rows) >= _MOST_ROWS:
                    yield from self._decode(items, self.outputs(rows))
                    items, rows = [], []
            yield from self._decode(items, self.outputs(rows))

    def outputs(self, rows: Sequence[Arrays]) -> list[Arrays | InputError]:
        """Each row's, in the rows' order."""
        found = self._in_batches(rows, self.runtime)
        if (least := self.settings.runtime.redo_margin) is not None:
            close = [n for n, outputs in enumerate(found) if isinstance(outputs, dict) and margin_of(outputs) < least]
            for number, outputs in zip(close, self._in_batches([rows[n] for n in close], self._exact), strict=True):
                found[number] = outputs
        return found

    def run(self, rows: Sequence[Arrays], runtime: Any = None) -> list[Arrays]:
        """One batch, and each row's outputs."""
        size = self.settings.runtime.fixed_batch_size or len(rows)
        inputs = collate(fill_up(rows, size), self.settings.reader)
        with self._runtime_lock:
            outputs = (runtime or self.runtime).run(inputs)
        return split(dict(zip(self.settings.runtime.outputs, outputs, strict=True)), size)[: len(rows)]

    def generate(
        self,
        record: Record,
        max_new_tokens: int | None = None,
        sampling: Sampling | None = None,
        watch: Callable[[Output], bool] | None = None,
    ) -> Answer:
        """Raises InputError. `watch` is as for Output."""
        self._write([writing := self._begin(record, max_new_tokens, sampling, watch)])
        return writing.answer()

    def generate_many(
        self, records: Iterable[Record | InputError], max_new_tokens: int | None, sampling: Sampling | None = None
    ) -> Iterator[Answer | InputError]:
        """Like `answers`, for a model that generates."""
        return write_in_batches(
            records,
            lambda record: self._begin(record, max_new_tokens, sampling),
            self._write,
            self.settings.runtime.batch_size,
            sorts=self.settings.reader.kind == "texts",
        )

    def _begin(
        self,
        record: Record,
        max_new_tokens: int | None,
        sampling: Sampling | None,
        watch: Callable[[Output], bool] | None = None,
    ) -> Writing:
        assert self.settings.generation is not None
        refuse_unhonoured(self.settings.generation, self.runtime.honours, samples=sampling is not None)
        item = self.reader.read(record)
        prompt = collate(item.rows, self.settings.reader)
        rules = rules_for(self.settings.generation, prompt, max_new_tokens, sampling)
        return Writing(prompt, rules, Output(rules, self._spell, watch), item.layout.truncated)

    def _write(self, ready: list[Writing]) -> None:
        prompts, rules = [writing.prompt for writing in ready], [writing.rules for writing in ready]
        outputs = [writing.output for writing in ready]
        generate_all(self.runtime, prompts, rules, outputs, self.settings.runtime.batch_size, self._runtime_lock)

    def _spell(self, tokens: Sequence[int]) -> str:
        return self.reader.tokenizer.decode(tokens) if self.reader.tokenizer else " ".join(map(str, tokens))

    def _read(self, record: Record | InputError) -> Item | InputError:
        if isinstance(record, InputError):
            return record
        try:
            return self.reader.read(record)
        except InputError as error:
            return error

    def _in_batches(self, rows: Sequence[Arrays], runtime: Any) -> list[Arrays | InputError]:
        batches = plan_batches(rows, self.settings.runtime)
        results = self._map(lambda numbers: self._try([rows[number] for number in numbers], runtime), batches)
        found: dict[int, Arrays | InputError] = {}
        for numbers, outputs in zip(batches, results, strict=True):
            found.update(zip(numbers, outputs, strict=True))
        return [found[number] for number in range(len(rows))]

    def _try(self, rows: list[Arrays], runtime: Any) -> Sequence[Arrays | InputError]:
        """If the runtime refuses the batch, each row is tried alone, so that only the bad one fails."""
        try:
            return self.run(rows, runtime)
        except Exception as error:  # Each runtime has its own kinds.
            if len(rows) == 1:
                return [InputError(f"the model refuses it ({' '.join(str(error).split())[:300]}).")]
            return [self._try([row], runtime)[0] for row in rows]

    def _decode(
        self, items: list[Item | InputError], outputs: list[Arrays | InputError]
    ) -> Iterator[Answer | InputError]:
        remaining = iter(outputs)
        for item in items:
            if isinstance(item, InputError):
                yield item
                continue
            found = [next(remaining) for _ in item.rows]
            errors = [one for one in found if isinstance(one, InputError)]
            yield errors[0] if errors else self._decoder.decode(item.layout, cast(list[Arrays], found))


def margin_of(outputs: Arrays) -> float:
    """How far a classifier's top logit is above the next."""
    second, first = np.partition(outputs["logits"], -2)[-2:]
    return float(first - second)
