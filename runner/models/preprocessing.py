"""The user's own examples, through the pipeline's reader and batcher, with what is needed to judge their answers."""

import dataclasses
import functools
import inspect
import itertools
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from runner.codec import JsonObject, decode
from runner.errors import JobError, Unsupported
from runner.models.case_builder import CaseBuilder, record_of
from runner.models.checks.cases import READER_FOLDER, write_cases
from runner.models.generation_config import saved_config, whisper_start
from runner.models.inputs import make_inputs, reads_images_in_text
from runner.models.model import Inputs, Model
from runner.models.pipeline_settings import Use, describe, reader_kind
from runner.models.prompts import Chats, write_chats
from runner.models.source import ModelSpec
from runner.pipeline.batcher import collate, fill_up
from runner.pipeline.readers import open_reader
from runner.pipeline.recordings import RecordingReader
from runner.pipeline.records import DECODER_START, Arrays, InputError, Item
from runner.pipeline.settings import ReaderKind
from runner.pipeline.texts import TextReader
from runner.schema.examples import Case, Example

_NEEDS: dict[ReaderKind, list[str]] = {
    "texts": ["texts"],
    "images": ["images"],
    "texts with images": ["images", "texts"],
    "recordings": ["audio"],
}


@dataclass
class ExampleBatch(Inputs):
    # Each row that counts, as a batch of its own.
    alone: list[Arrays] = field(default_factory=list)


class Preprocessing:
    """`new_tokens` makes the examples prompts, which leave room for that many. `changes` are as for `Use`."""

    def __init__(self, model: Model, spec: ModelSpec, new_tokens: int = 0, changes: JsonObject | None = None) -> None:
        assert spec.examples is not None
        self._model, self.spec, self._own_lengths = model, spec, spec.examples["own_lengths"]
        chosen = Path(spec.examples["chosen"])
        with chosen.open("rb") as lines:
            examples = [decode(Example, json.loads(line)) for line in lines]
        # The parts of the examples that this model has no use for, in words.
        self.left_out: list[str] = []
        # Made-up inputs show which ones the model takes, and refuse a length beyond its limit.
        shapes = dataclasses.replace(spec.shapes, sequence_length=2) if self._own_lengths else spec.shapes
        self._made_up = make_inputs(model, shapes, spec.seed, with_image=False)
        kind, made_up = self._kind(examples), self._made_up.arrays
        grey = kind == "images" and made_up["pixel_values"].shape[1] == 1
        has_chats = any(example.messages for example in examples)
        use = Use(kind, list(made_up), bool(new_tokens), new_tokens, changes or {}, has_chats, grey)
        # Beside the examples, so that it goes when they do.
        self._folder = Path(tempfile.mkdtemp(dir=chosen.parent))
        self.settings = describe(model, spec, use, self._folder)
        self.reader = open_reader(self._folder, self.settings)
        self.grading = dataclasses.replace(model.grading(has_examples=True), decoder=self.settings.decoder)
        self.transcribes = kind == "recordings" and self.settings.reader.text is not None
        self._case_builder = CaseBuilder(model, self.grading, transcribes=self.transcribes, generates=use.generates)
        self._examples, self.cases = self._case_builder.cases_of(examples)
        self.records = [record_of(example, kind, generates=use.generates) for example in self._examples]
        self.counts = self._case_builder.counts
        self._chats: Chats = {}
        self._seconds: list[float] = []
        # Detecting Whisper's language takes as long as transcribing. Without it, a batch names the model's first.
        self.detects_language = True
        # The first call also loads libraries, and is not timed.
        first = self.read(0).rows[0]
        if kind == "texts with images":
            inputs = [name for name in inspect.signature(model.module.forward).parameters if name in first]
            self.settings = dataclasses.replace(
                self.settings, reader=dataclasses.replace(self.settings.reader, inputs=inputs)
            )

    def percentile_ms(self, percent: int) -> float:
        """Of the time to tokenise or decode one batch."""
        return float(np.percentile(self._seconds, percent)) * 1e3

    def read(self, number: int) -> Item:
        try:
            return self.reader.read(self.records[number])
        except InputError as error:
            raise JobError(f"{self._examples[number].place}: {error}") from error

    def batches(self) -> Iterator[ExampleBatch]:
        size, rows = self.spec.shapes.batch_size, self._rows()
        while True:
            start = time.perf_counter()
            if not (batch := list(itertools.islice(rows, size))):
                return
            arrays = self._collated(fill_up([row for _, row in batch], size))
            self._seconds.append(time.perf_counter() - start)
            arrays |= self._whisper_start(arrays)
            row_info = {"counted": np.arange(size) < len(batch)}
            row_info |= self._case_builder.for_training([batch[row % len(batch)][0] for row in range(size)])
            alone = [collate([row], self.settings.reader) for _, row in batch]
            if DECODER_START in arrays and not self.transcribes:
                for number, inputs in enumerate(alone):
                    inputs[DECODER_START] = arrays[DECODER_START][number : number + 1]
            yield ExampleBatch(arrays, self._made_up.dynamic_axes, self._shapes(arrays), row_info, alone)

    def prompts(self) -> Iterator[tuple[Arrays, float | None]]:
        """Each example as a shipped folder gives it to a model that generates, and the seconds of a recording."""
        import soundfile

        for number, record in enumerate(self.records):
            seconds = soundfile.info(record["audio"]).duration if "audio" in record else None
            yield collate(self.read(number).rows, self.settings.reader), seconds

    def text_rows(self) -> Iterator[Arrays]:
        """Each as a batch of its own. None for images and audio, which take long to read."""
        if self.settings.reader.kind == "texts":
            for number in range(len(self.records)):
                yield from (collate([row], self.settings.reader) for row in self.read(number).rows)

    def encode(self, rows: list[int]) -> Arrays:
        """One batch of these rows, as a service would make it."""
        places = [self._places[row] for row in rows]
        return self._collated([self.read(number).rows[window] for number, window in places])

    def save(self, folder: Path) -> None:
        """Leaves what a worker needs in order to judge the answers, and to put them in words."""
        write_chats(folder, self._chats)
        write_cases(folder, self.cases)
        self.settings.save(Path(shutil.copytree(self._folder, folder / READER_FOLDER)))

    @functools.cached_property
    def _places(self) -> list[tuple[int, int]]:
        """The record and the window of each row."""
        numbers, decoder = range(len(self.records)), self.settings.decoder.kind
        if decoder not in ("entities", "span", "letters"):
            return [(number, 0) for number in numbers]
        return [(number, window) for number in numbers for window in range(len(self.read(number).rows))]

    def _rows(self) -> Iterator[tuple[Case, Arrays]]:
        for number, case in enumerate(self.cases):
            item = self.read(number)
            case.layout = item.layout
            self._count(number, item)
            yield from ((case, row) for row in item.rows)

    def _count(self, number: int, item: Item) -> None:
        counts, reader = self.counts, self.settings.reader
        counts["truncated"] += item.layout.truncated
        if isinstance(self.reader, RecordingReader) and reader.audio.most_samples and reader.audio.longer == "cut":
            counts["seconds"] = round(reader.audio.most_samples / self.reader.rate, 1)
        for length in (row["input_ids"].shape[1] for row in item.rows if "input_ids" in row):
            counts["shortest"] = min(counts.get("shortest", length), length)
            counts["longest"] = max(counts.get("longest", length), length)
        if isinstance(self.reader, TextReader) and (chat := self.reader.chat_of(self.records[number])):
            counts["chats"] = counts.get("chats", 0) + 1
            if reader.generates and not item.layout.truncated:
                self._chats[tuple(item.rows[0]["input_ids"][0].tolist())] = chat

    def _collated(self, rows: list[Arrays]) -> Arrays:
        """Whisper is timed on the first window of each recording."""
        if (generation := self.settings.generation) and generation.whisper:
            rows = [{"input_features": row["input_features"][..., : generation.whisper.frames]} for row in rows]
        return collate(rows, self.settings.reader)

    def _whisper_start(self, arrays: Arrays) -> Arrays:
        """Whisper starts from tokens for the language, which it detects, and for the task. Empty for other models."""
        module = self._model.module
        if not hasattr(module, "detect_language") or DECODER_START not in arrays:
            return {}
        saved, features = saved_config(self._model, self.spec, {}), torch.from_numpy(arrays["input_features"])
        # A skeleton cannot listen. Its prompts are only measured, and any language gives them the same length.
        if (module.device.type == "meta" or not self.detects_language) and getattr(saved, "lang_to_id", None):
            saved.language = next(iter(saved.lang_to_id))
        tokens = whisper_start(self._model, saved, features, module.detect_language, timestamps=False)
        return {DECODER_START: tokens.numpy().copy()}

    def _kind(self, examples: list[Example]) -> ReaderKind:
        model, shapes = self._model, self.spec.shapes
        has = {
            "texts": any(example.text or example.messages for example in examples),
            "images": any(example.image for example in examples),
            "audio": any(example.audio for example in examples),
        }
        with_images = reads_images_in_text(model) and has["images"]
        kind = "texts with images" if with_images else reader_kind(model, self._made_up.arrays)
        if kind == "arrays" or not has[_NEEDS[kind][0]]:
            given = " and ".join(name for name, present in has.items() if present)
            raise Unsupported(
                f"`inputs` holds {given}, but this model takes {', '.join(self._made_up.arrays)} for {model.task}."
            )
        if kind == "images" and (shapes.height or shapes.width):
            raise Unsupported("The model's own preprocessor sizes the images of `inputs`. Drop height and width.")
        if kind == "recordings" and (shapes.audio_sequence_length or shapes.nb_max_frames):
            raise Unsupported("The audio of `inputs` keeps its length. Drop audio_sequence_length and nb_max_frames.")
        used = [*_NEEDS[kind], "texts"] if model.task == "automatic-speech-recognition" else _NEEDS[kind]
        self.left_out += [f"the examples' {name}" for name, present in has.items() if present and name not in used]
        return kind

    def _shapes(self, arrays: Arrays) -> dict[str, int]:
        shapes = {"batch_size": self.spec.shapes.batch_size}
        if "input_ids" in arrays and not self._own_lengths:
            shapes["sequence_length"] = arrays["input_ids"].shape[1]
        return shapes
