"""A shipped folder, loaded and checked."""

import dataclasses
import functools
import importlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from runner.pipeline import self_check
from runner.pipeline.generation import Sampling
from runner.pipeline.pipeline import Pipeline
from runner.pipeline.records import Answer, InputError, ModelError, Record
from runner.pipeline.settings import EXACT_FOLDER, Settings
from runner.pipeline.streaming import stream

FOLDER = Path(__file__).resolve().parents[1]


class Predictor:
    """list(Predictor()([{"text": "a fine film"}])). Any number of threads may share one."""

    def __init__(
        self, threads: int | None = None, max_new_tokens: int | None = None, *, thorough: bool = False
    ) -> None:
        """Raises ModelError unless the model answers here as it was measured. `thorough` reads every file whole."""
        if any(number is not None and number < 1 for number in (threads, max_new_tokens)):
            raise ValueError("threads and max_new_tokens must be 1 or more.")
        self._max_new_tokens, self.runtime = max_new_tokens, None
        try:
            self._load(threads, thorough)
        except Exception as error:  # A library of another version may raise anything.
            self.close()
            if isinstance(error, ModelError):
                raise
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise ModelError(f"The model cannot be loaded ({cause}). {self_check.remedy(FOLDER)}") from error
        if max_new_tokens:
            self._must_generate("max_new_tokens")

    def __call__(self, records: Iterable[Record], **sampling: Any) -> Iterator[Answer]:
        """Raises InputError at the first record that has no answer.

        A model that generates takes `sample=True`, or any of `temperature`, `top_k`, `top_p` and `seed`.
        """
        for number, answer in enumerate(self.answers(records, **sampling), 1):
            if isinstance(answer, InputError):
                raise InputError(f"Record {number}: {answer}") from answer
            yield answer

    def answers(self, records: Iterable[Record | InputError], **sampling: Any) -> Iterator[Answer | InputError]:
        """Like a call, but an InputError stands in the place of each record that has no answer."""
        if isinstance(records, Mapping | str):
            raise TypeError('Give a list of records, such as [{"text": "a fine film"}].')
        how = self._sampling(**sampling)
        if not self.generates:
            return self._pipeline.answers(records)
        return self._pipeline.generate_many(records, self._max_new_tokens, how)

    def stream(self, record: Record, **sampling: Any) -> Iterator[Answer]:
        """The `text` in pieces, as it is written. The last piece also has the `finish_reason`."""
        self._must_generate("stream")
        generate = functools.partial(self._pipeline.generate, record, self._max_new_tokens, self._sampling(**sampling))
        return stream(generate, may_take_back=self.may_take_back)

    @property
    def pipeline(self) -> Pipeline:
        return self._pipeline

    @property
    def may_take_back(self) -> bool:
        """Whether a later token can change the end of a text."""
        text = self.settings.reader.text
        return text is not None and text.library == "transformers"

    @property
    def generates(self) -> bool:
        return self.settings.generation is not None

    def close(self) -> None:
        """Stops a server that it has started. That also happens when the program ends."""
        if close := getattr(self.runtime, "close", None):
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _load(self, threads: int | None, thorough: bool) -> None:
        self.expected = self_check.Expected.load(FOLDER)
        self_check.check_files(FOLDER, self.expected, thorough=thorough)
        self.settings = Settings.load(FOLDER)
        running = self.settings.runtime
        if threads:
            running = dataclasses.replace(running, threads=threads, streams=min(running.streams, threads))
        kind = getattr(importlib.import_module(".runtime", __package__), running.name)
        self.runtime = kind(FOLDER, running)
        exact = None if running.redo_margin is None else kind(FOLDER / EXACT_FOLDER, running)
        self._pipeline = Pipeline(FOLDER, dataclasses.replace(self.settings, runtime=running), self.runtime, exact)
        self.difference = self_check.check_outputs(FOLDER, self.expected, self._pipeline)

    def _sampling(self, sample: bool = False, **settings: Any) -> Sampling | None:
        given = {name: value for name, value in settings.items() if value is not None}
        if not (sample or given):
            return None
        self._must_generate(next(iter(given), "sample"))
        if self.settings.generation and self.settings.generation.whisper:
            raise ValueError("A transcript is not sampled. Leave that out.")
        return Sampling(**given)

    def _must_generate(self, option: str) -> None:
        if not self.generates:
            raise ValueError(f"{option} is for a model that generates, and this one does not. Leave it out.")
