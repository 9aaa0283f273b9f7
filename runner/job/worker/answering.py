"""Turns some of a job's examples into one call, and keeps answers to be checked afterwards."""

import threading
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from runner.job.worker.files import Batches
from runner.models.checks.continuations import Generated
from runner.models.checks.under_load import Answered
from runner.models.decoding import Decoding, Generation
from runner.models.source import ModelSpec
from runner.pipeline.records import DECODER_START, Arrays

# Kept answers count in the replica's memory, so there are few.
_KEPT_BYTES = 4 * 2**20
_LEAST_KEPT = 4


class Examples:
    """With a `source`, each batch goes through that model's own preprocessor, as it would in a service."""

    def __init__(self, prepared: Batches, source: ModelSpec | None, new_tokens: int) -> None:
        self.count, self._names = len(prepared), list(prepared[0])
        self._preprocessing = None
        if source is None:
            self._stored = list(prepared)
            return
        from runner.models.load import load_model
        from runner.models.preprocessing import Preprocessing

        self._preprocessing = Preprocessing(load_model(source, skeleton=True), source, new_tokens)
        # Whisper's first tokens name the language, which only its reference can tell.
        self._stored = []
        if DECODER_START in self._names:
            self._stored = [{DECODER_START: batch[DECODER_START]} for batch in prepared]

    def batch(self, examples: list[int]) -> Arrays:
        if self._preprocessing is None and len(examples) == 1:
            return self._stored[examples[0]]
        stored = [self._stored[example] for example in examples] if self._stored else [{}]
        arrays = {name: np.concatenate([batch[name] for batch in stored]) for name in stored[0]}
        if self._preprocessing is None:
            return arrays
        arrays = self._preprocessing.encode(examples) | arrays
        return {name: arrays[name] if name in arrays else np.ones_like(arrays["input_ids"]) for name in self._names}


class Tokens(NamedTuple):
    # The reading of time.perf_counter at each step, and each row's number of tokens.
    marks: list[float]
    counts: list[int]


class Answerer(ABC):
    def __init__(self, count: int) -> None:
        """`count` is the number of its examples."""
        self.count = count
        self.kept: list[Any] = []
        # The threads whose request has not reached the session yet.
        self.preparing: set[int] = set()
        self._calls = self._kept_bytes = 0
        # One answer in this many is kept.
        self._stride = 1
        self._keeping = threading.Lock()

    @abstractmethod
    def answer(self, examples: list[int]) -> Any:
        """The call is over when this returns."""

    @abstractmethod
    def finish(self, answer: Any) -> Tokens | None:
        """Off the clock. It may keep the answer."""

    def _keep(self, answer: Any) -> None:
        """Evenly over all runs: when there are too many, every other one goes."""
        self._calls += 1
        if self._calls % self._stride == 0:
            with self._keeping:
                self.kept.append(answer)
                self._kept_bytes += answer.size_bytes
                if self._kept_bytes > _KEPT_BYTES and len(self.kept) > _LEAST_KEPT:
                    # An odd stride does not fall in step with the rows of a batch.
                    self.kept, self._stride = self.kept[::2], 2 * self._stride + 1
                    self._kept_bytes = sum(kept.size_bytes for kept in self.kept)


class Forward(Answerer):
    def __init__(self, session: Any, examples: Examples) -> None:
        super().__init__(examples.count)
        self._session, self._examples = session, examples

    def answer(self, examples: list[int]) -> Answered:
        inputs = self._examples.batch(examples)
        call = self._session.forward(inputs)
        return Answered(examples, call.answers(), call.names, inputs.get("attention_mask"))

    def finish(self, answer: Answered) -> None:
        self._keep(answer)


class Generate(Answerer):
    def __init__(self, session: Any, examples: Examples, new_tokens: int) -> None:
        super().__init__(examples.count)
        self._session, self._examples, self._decoding = session, examples, Decoding(new_tokens)

    def answer(self, examples: list[int]) -> tuple[list[int], Generation]:
        self.preparing.add(threading.get_ident())
        try:
            generation = self._session.generation(self._examples.batch(examples), self._decoding)
        finally:
            self.preparing.remove(threading.get_ident())
        if generation.before:
            generation.before()
        generation.run()
        return examples, generation

    def finish(self, answer: tuple[list[int], Generation]) -> Tokens:
        examples, generation = answer
        if generation.pieces:
            rows = [Generated(example, [], text) for example, text in zip(examples, generation.pieces(), strict=True)]
        else:
            rows = [Generated(*pair) for pair in zip(examples, generation.tokens().tolist(), strict=True)]
        lengths = generation.lengths() if generation.lengths else [len(row.tokens) for row in rows]
        for row, length in zip(rows, lengths, strict=True):
            row.new_tokens = length
            self._keep(row)
        return Tokens(generation.marks, lengths)
