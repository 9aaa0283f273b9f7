"""record → reader → batcher → runtime → decoder → answer. Any number of threads may share one pipeline."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.pipeline.batcher import collate, fill_up, split
from runner.pipeline.decoders import Decoder
from runner.pipeline.generation import Output, Sampling, refuse_unhonoured, rules_for
from runner.pipeline.readers import open_reader
from runner.pipeline.records import Answer, Arrays, InputError, Item, Record
from runner.pipeline.settings import Settings

# So many records may wait for a batch to fill, which bad ones never do.
_MOST_WAITING = 1024


@dataclass
class _Waiting:
    item: Item | None = None
    error: InputError | None = None
    outputs: list[Arrays] = field(default_factory=list)


class Pipeline:
    """`runtime` has `run(inputs)`, which returns a list of outputs, or it satisfies generation.Generates.

    It gets one call at a time, unless its attribute `callers` allows more.
    """

    def __init__(self, folder: Path, settings: Settings, runtime: Any) -> None:
        self.settings, self.runtime = settings, runtime
        self.reader = open_reader(folder, settings)
        self._decoder = Decoder(settings.decoder, self.reader.tokenizer)
        self._runtime_lock = threading.Semaphore(getattr(runtime, "callers", 1))

    def answers(self, records: Iterable[Record | InputError]) -> Iterator[Answer | InputError]:
        """For a forward pass, in the records' order. An error stands in the place of a record that has no answer."""
        size = self.settings.runtime.batch_size
        waiting: deque[_Waiting] = deque()
        batch: list[tuple[_Waiting, Arrays]] = []
        for record in records:
            entry = self._read(record)
            waiting.append(entry)
            for row in entry.item.rows if entry.item else ():
                batch.append((entry, row))
                if len(batch) == size:
                    self._answer(batch)
            if len(waiting) > _MOST_WAITING:
                self._answer(batch)
            yield from self._finished(waiting)
        self._answer(batch)
        yield from self._finished(waiting)

    def run(self, rows: Sequence[Arrays]) -> list[Arrays]:
        """One batch, and each row's outputs."""
        size = self.settings.runtime.fixed_batch_size or len(rows)
        inputs = collate(fill_up(rows, size), self.settings.reader)
        with self._runtime_lock:
            outputs = self.runtime.run(inputs)
        return split(dict(zip(self.settings.runtime.outputs, outputs, strict=True)), size)[: len(rows)]

    def generate(
        self,
        record: Record,
        max_new_tokens: int | None = None,
        sampling: Sampling | None = None,
        watch: Callable[[Output], bool] | None = None,
    ) -> Answer:
        """Raises InputError. `watch` is as for Output."""
        assert self.settings.generation is not None
        refuse_unhonoured(self.settings.generation, self.runtime.honours, samples=sampling is not None)
        item = self.reader.read(record)
        prompt = collate(item.rows, self.settings.reader)
        rules = rules_for(self.settings.generation, prompt, max_new_tokens, sampling)
        output = Output(rules, self._spell, watch)
        with self._runtime_lock:
            self.runtime.generate(prompt, rules, output)
        answer = output.answer()
        if item.layout.truncated:
            answer["truncated"] = True
        return answer

    def _spell(self, tokens: Sequence[int]) -> str:
        return self.reader.tokenizer.decode(tokens) if self.reader.tokenizer else " ".join(map(str, tokens))

    def _read(self, record: Record | InputError) -> _Waiting:
        if isinstance(record, InputError):
            return _Waiting(error=record)
        try:
            return _Waiting(self.reader.read(record))
        except InputError as error:
            return _Waiting(error=error)

    def _answer(self, batch: list[tuple[_Waiting, Arrays]]) -> None:
        """Empties `batch`. If the runtime refuses it, each row is tried alone, so that only the bad one fails."""
        if not batch:
            return
        entries, rows = [entry for entry, _ in batch], [row for _, row in batch]
        batch.clear()
        try:
            for entry, outputs in zip(entries, self.run(rows), strict=True):
                entry.outputs.append(outputs)
        except Exception as error:  # Each runtime has its own kinds.
            if len(rows) == 1:
                entries[0].error = InputError(f"the model refuses it ({' '.join(str(error).split())[:300]}).")
                return
            for pair in zip(entries, rows, strict=True):
                self._answer([pair])

    def _finished(self, waiting: deque[_Waiting]) -> Iterator[Answer | InputError]:
        while waiting:
            entry = waiting[0]
            if entry.error:
                yield entry.error
            elif entry.item and len(entry.outputs) == len(entry.item.rows):
                yield self._decoder.decode(entry.item.layout, entry.outputs)
            else:
                return
            waiting.popleft()
