"""One call takes some of the user's records to their answers, through the pipeline that a shipped folder holds."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.backends.base import Backend, Call, Compiles, Converts, Export, Session
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.job.scenarios.base import AnsweredBatch, Check
from runner.job.scenarios.inference import Inference, across_sizes
from runner.machine.clock import time_call
from runner.models.checks.cases import READER_FOLDER, Cases, write_records
from runner.models.tasks import find_task
from runner.pipeline.batcher import stack
from runner.pipeline.decoders import unpadded
from runner.pipeline.pipeline import Pipeline
from runner.pipeline.records import Arrays, InputError, Record
from runner.results.stats.latency import MODEL_SECONDS
from runner.schema.pipeline import PipelineOptions

if TYPE_CHECKING:
    import numpy as np

    from runner.job.worker.files import Batches
    from runner.machine.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

# The readers of images and audio import these, which takes seconds.
_MEDIA_IMPORTS = ("transformers.image_processing_utils", "transformers.feature_extraction_sequence_utils")
_WITHOUT_TORCH = "runner.job.worker.without_torch"
# A baseline gets the fastest of these numbers of tokens in a batch.
_BASELINE_TOKENS = (256, 1024, 4096)
_FEWEST_CALLS, _FEWEST_RECORDS = 8, 32


class ModelClock:
    """Adds up the time during which the model runs in at least one stream."""

    def __init__(self) -> None:
        self._lock, self._running = threading.Lock(), 0
        self._since = self._seconds = 0.0

    def __enter__(self) -> None:
        with self._lock:
            if not self._running:
                self._since = time.perf_counter()
            self._running += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                self._seconds += time.perf_counter() - self._since

    def take(self) -> float:
        """The seconds since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds


class SessionRuntime:
    """A timed session in the place of a folder's runtime."""

    def __init__(self, session: Any, streams: int, clock: ModelClock | None = None) -> None:
        self._session, self.callers, self._clock = session, streams, clock or ModelClock()

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        with self._clock:
            if self.callers > 1:
                return self._session.run(inputs)
            return self._session.forward(inputs).answers()


class PipelineScenario(Inference):
    Options = PipelineOptions
    options: PipelineOptions
    # For near-ties: the model before it was quantised.
    exact: SessionRuntime | None = None

    def admit_subject(self, backend: Backend) -> None:
        if (self.options.streams or 1) > 1 and not backend.has_streams:
            raise Unsupported(f"backend={backend.options.name} runs one call at a time. Drop scenario.streams.")

    def save_examples(self, folder: Path) -> None:
        super().save_examples(folder)
        assert self.examples is not None
        write_records(folder, self.examples.records)

    def export_options(self, backend: Backend) -> JsonObject:
        return {"first_token": True}

    def export(self, backend: Converts, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.models.first_token import first_token_only

        with first_token_only(model, example) as layers:
            written = backend.export(model, example, folder)
        if layers:
            written.details["first_token_layers"] = layers
        return written

    def load(self, backend: Backend, spec: ModelSpec, export: Path | None, placement: Placement) -> Session:
        self._clock, self._streams = ModelClock(), 1
        self._progress = backend.run_context.progress
        if backend.has_streams:
            self._streams = self.options.streams_on(placement.threads)
        placement = replace(placement, streams=self._streams)
        if redo := self.setup.redo:
            self.exact = SessionRuntime(backend.load(spec, redo.folder, placement), self._streams, self._clock)
        return backend.load(spec, export, placement)

    def calls(self, session: Session, batches: Batches, spec: ModelSpec) -> tuple[list[Call], list[Arrays]]:
        """Each has records in the file's order, and together they span its lengths."""
        cases, size = Cases(self.setup.prepared), self.options.input_shapes.batch_size
        records, plain = list(cases.records()), self.bind(session, batches[0])
        tokens = [sum(window.length or 0 for window in case.layout.windows) for _, case in zip(records, cases)]  # noqa: B905
        numbers = [number % len(records) for number in range(max(len(records) // size, 1) * size)]
        groups = [numbers[first : first + size] for first in range(0, len(numbers), size)]
        count = min(max(self.options.iterations, _FEWEST_CALLS, _FEWEST_RECORDS // size), len(groups))
        chosen = across_sizes([sum(tokens[number] for number in group) for group in groups], count)
        timed = [[records[number] for number in groups[place]] for place in chosen]

        self._outputs = output_names(plain, self.setup.task)
        self._open(session, cases, self.options.batch_tokens)
        # The longest records set the peak of memory.
        longest = sorted(range(len(records)), key=tokens.__getitem__)[-self._streams :]
        self._answer([records[number] for number in longest])
        if self.options.warmup_all and not self.setup.is_baseline and len(set(tokens)) > 1:
            for first in range(0, len(records), size):
                self._answer(records[first : first + size])
                self._progress(None)
        if self.setup.is_baseline and size > 1 and "input_ids" in batches[0]:
            self._find_batch_tokens(session, cases, timed[0])
        if isinstance(session, Compiles) and session.compiled_graphs():
            for group in timed:
                self._answer(group)
        calls = [
            Call(functools.partial(self._answer, group), plain.answers, self._clock.take, self._note, names=plain.names)
            for group in timed
        ]
        return calls, [batches[0]] * len(calls)

    def details(self) -> JsonObject:
        settings = self._pipeline.settings
        found: JsonObject = {"streams": self._streams, "near_ties": settings.decoder.has_near_ties}
        if "input_ids" in settings.reader.inputs:
            found["batch_tokens"] = settings.runtime.batch_tokens
        return found

    def answered(self, check: Check) -> Iterator[AnsweredBatch]:
        """The outputs as the pipeline gets them: in its own batches, and with near-ties answered again."""
        rows = self._row_outputs()
        for inputs, reference in check.cases:
            found = list(itertools.islice(rows, int(reference["@counted"].sum())))
            found += found[-1:] * (len(reference["@counted"]) - len(found))
            answers = [stack([outputs[name][None] for outputs in found]) for name in self._outputs]
            yield AnsweredBatch(inputs, reference, answers, self._outputs)

    def _open(self, session: Session, cases: Cases, batch_tokens: int) -> None:
        setup = self.setup
        running = replace(
            cases.settings.runtime,
            batch_size=self.options.input_shapes.batch_size,
            batch_tokens=batch_tokens,
            streams=self._streams,
            fixed_batch_size=setup.fixed_batch_size,
            redo_margin=setup.redo.margin if setup.redo else None,
            outputs=self._outputs,
        )
        runtime = SessionRuntime(session, self._streams, self._clock)
        settings = replace(cases.settings, runtime=running)
        self._pipeline = Pipeline(setup.prepared / READER_FOLDER, settings, runtime, self.exact)

    def _find_batch_tokens(self, session: Session, cases: Cases, records: Sequence[Record]) -> None:
        seconds = {}
        for tokens in _BASELINE_TOKENS:
            self._open(session, cases, tokens)
            seconds[tokens] = time_call(functools.partial(self._answer, records))
        self._open(session, cases, min(seconds, key=seconds.__getitem__))

    def _answer(self, records: Sequence[Record]) -> None:
        for answer in self._pipeline.answers(records):
            if isinstance(answer, InputError):
                raise JobError(f"An example has no answer: {answer}")

    def _note(self, start: float) -> JsonObject:
        return {MODEL_SECONDS: self._clock.take()}

    def _row_outputs(self) -> Iterator[Arrays]:
        """Without the padding that a row had in its batch."""
        pipeline, records = self._pipeline, Cases(self.setup.prepared).records()
        is_span, has_one_length = pipeline.settings.decoder.kind == "span", self._has_one_length()
        while group := list(itertools.islice(records, self.options.input_shapes.batch_size)):
            items = list(map(pipeline.reader.read, group))
            windows = [window for item in items for window in item.layout.windows]
            found = pipeline.outputs([row for item in items for row in item.rows])
            for window, outputs in zip(windows, found, strict=True):
                if isinstance(outputs, InputError):
                    raise JobError(f"An example has no answer: {outputs}")
                yield {
                    name: unpadded(array, window) if (array.ndim == 2 or is_span) and not has_one_length else array
                    for name, array in outputs.items()
                }

    def _has_one_length(self) -> bool:
        text = self._pipeline.settings.reader.text
        return text is not None and text.fixed_length is not None


def media_imports(prepared: Path) -> tuple[str, ...]:
    reader = Cases(prepared).settings.reader
    if reader.kind != "images":
        return _WITHOUT_TORCH, *_MEDIA_IMPORTS, "scipy.signal"
    return (_WITHOUT_TORCH, *_MEDIA_IMPORTS) if reader.image_processor.endswith("Pil") else _MEDIA_IMPORTS


def output_names(call: Call, task: str) -> list[str]:
    """In the runtime's order. Where the runtime lacks the task's names for them, those are given in that order."""
    wanted, count = list(find_task(task).outputs), len(call.answers())
    if len(wanted) == count and set(wanted) != set(call.names):
        return wanted
    return [name or f"output_{number}" for number, name in enumerate(call.names or [""] * count)]


PLUGIN = PipelineScenario
