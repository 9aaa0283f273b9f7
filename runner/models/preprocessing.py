"""The user's own examples, through the model's own preprocessor and into batches."""

import dataclasses
import itertools
import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from runner.checks.cases import write_cases
from runner.codec import decode
from runner.errors import Unsupported
from runner.models import media
from runner.models.inputs import decoder_positions, make_inputs, reads_images_in_text
from runner.models.media import Arrays
from runner.models.model import Inputs, Model
from runner.models.prompts import DECODER_START, write_chats
from runner.models.source import ModelSpec
from runner.models.texts import Sentences, Texts, TextsWithImages, load_tokenizer
from runner.models.truth import Classes, relevance
from runner.schema.examples import Case, Decision, Example, ExampleCounts

_PREVIEW = 160
# As in transformers' speech recognition pipeline.
_MOST_SPOKEN_TOKENS = 256
# What an encoder gives for judging the answers, and not for the model.
_FOR_JUDGING = ("context", "heard_share")


class Preprocessing:
    """`new_tokens` makes the examples prompts, which leave room for that many."""

    def __init__(self, model: Model, spec: ModelSpec, new_tokens: int = 0) -> None:
        assert spec.examples is not None
        self._model, self._spec, self._own_lengths = model, spec, spec.examples["own_lengths"]
        with Path(spec.examples["chosen"]).open("rb") as lines:
            examples = [decode(Example, json.loads(line)) for line in lines]
        self.counts = ExampleCounts(count=0, labelled=0, ignored_labels=0, truncated=0)
        # The parts of the examples that this model has no use for, in words.
        self.left_out: list[str] = []
        self._seconds: list[float] = []
        # Made-up inputs show which ones the model takes, and refuse a length beyond its limit.
        shapes = dataclasses.replace(spec.shapes, sequence_length=2) if self._own_lengths else spec.shapes
        self._like = make_inputs(model, shapes, spec.seed, with_image=False)
        self._encoder = self._choose_encoder(examples, new_tokens)
        self._grading = model.grading(has_examples=True)
        self._speech = media.speech_settings(model, spec) if self._hears and model.generates else None
        self._transcribes = self._grading.decision == Decision.TRANSCRIPT or bool(self._speech and new_tokens)
        self._classes, self._queries = Classes(self._grading.labels), dict[str | None, int]()
        if model.task == "sentence-similarity" and any(example.pair for example in examples):
            self._rows, self._cases = self._queries_and_passages(examples)
        else:
            self._rows, self._cases = examples, []

    @property
    def median_ms(self) -> float:
        """The time to tokenise or decode one batch."""
        return statistics.median(self._seconds) * 1e3

    def batches(self) -> Iterator[Inputs]:
        size, is_split = self._spec.shapes.batch_size, bool(self._cases)
        self._encoder.encode(self._rows[:1], 0)  # The first call loads libraries, and is not timed.
        for first in range(0, len(self._rows), size):
            batch = self._rows[first : first + size]
            start = time.perf_counter()
            arrays = self._encoder.encode(list(itertools.islice(itertools.cycle(batch), size)), len(batch))
            self._seconds.append(time.perf_counter() - start)
            truth = {"counted": np.arange(size) < len(batch)}
            truth |= {name: arrays.pop(name) for name in _FOR_JUDGING if name in arrays}
            if not is_split:
                self._cases += (cases := list(map(self._case, batch)))
                truth |= self._training_labels(list(itertools.islice(itertools.cycle(cases), size)))
            arrays = self._completed(arrays)
            if self._speech and self._transcribes:
                truth |= self._how_to_transcribe(arrays)
            yield Inputs(arrays, self._like.dynamic_axes, self._shapes(arrays), truth)

    @property
    def rows(self) -> list[Example]:
        """What each row of the batches was made from."""
        return self._rows

    def encode(self, rows: list[int]) -> Arrays:
        """One batch of these rows, as a service would make it. It may hold more than the model takes."""
        return self._encoder.encode([self._rows[row] for row in rows], 0)

    def save(self, folder: Path) -> None:
        """Leaves what a worker needs in order to judge the answers, and to put them in words."""
        tokenizer = getattr(self._encoder, "tokenizer", None)
        if self._transcribes:
            tokenizer = load_tokenizer(self._spec)
        needs_words = not (self._model.classifies or self._grading.decision == Decision.NEIGHBOURS)
        write_chats(folder, getattr(self._encoder, "chats", {}))
        write_cases(folder, self._cases, tokenizer if needs_words else None)

    def _choose_encoder(self, examples: list[Example], new_tokens: int) -> Any:
        model, spec, takes = self._model, self._spec, set(self._like.arrays)
        has = {
            "texts": any(example.text or example.messages for example in examples),
            "images": any(example.image for example in examples),
            "audio": any(example.audio for example in examples),
        }
        self._hears = bool(takes & {"input_features", "input_values"})
        needs = (
            ["audio"] if self._hears else ["images"] * ("pixel_values" in takes) + ["texts"] * ("input_ids" in takes)
        )
        if reads_images_in_text(model) and has["images"]:
            self.left_out += ["the examples' audio"] * has["audio"]
            return TextsWithImages(model, spec, self.counts, new_tokens)
        if len(needs) != 1 or not has[needs[0]] or model.task == "multiple-choice":
            given = " and ".join(kind for kind, present in has.items() if present)
            raise Unsupported(
                f"`inputs` holds {given}, but this model takes {', '.join(self._like.arrays)} for {model.task}."
            )
        used = [*needs, *["texts"] * (model.task == "automatic-speech-recognition")]
        self.left_out += [f"the examples' {kind}" for kind, present in has.items() if present and kind not in used]
        if needs == ["texts"]:
            return (Sentences if model.has_pooling else Texts)(model, spec, self.counts, new_tokens)
        return media.Recordings(spec, self.counts) if self._hears else media.Images(model, spec, self._like.arrays)

    def _case(self, example: Example) -> Case:
        case, decision = _bare_case(example), self._grading.decision
        given = example.label is not None
        if self._model.task == "automatic-speech-recognition":
            # A speaker's folder is no label.
            transcript = example.text or (example.label if example.place != str(example.audio) else None)
            case.transcript, given = transcript if self._transcribes else None, transcript is not None
        elif decision == Decision.ORDER:
            case.relevance = relevance(example.label)
            case.query = self._queries.setdefault(example.text, len(self._queries)) if example.pair else None
        elif self._model.classifies:
            case.classes = (self._classes.several if decision == Decision.LABEL_SET else self._classes.one)(example)
        used = (case.classes, case.relevance, case.transcript) != (None, None, None)
        self._count(given=given, used=used)
        return case

    def _count(self, *, given: bool, used: bool) -> None:
        self.counts["count"] += 1
        self.counts["labelled" if used else "ignored_labels"] += given

    def _queries_and_passages(self, examples: list[Example]) -> tuple[list[Example], list[Case]]:
        """An embedder encodes the two texts of a pair apart, and each different text once."""
        rows: list[Example] = []
        cases: list[Case] = []
        places: dict[tuple[str, str], int] = {}

        def row_of(example: Example, role: str, text: str) -> int:
            if (place := places.setdefault((role, text), len(rows))) == len(rows):
                rows.append(Example(example.place, text, role=role))
                cases.append(dataclasses.replace(_bare_case(rows[-1]), is_passage=role == "passage"))
            return place

        for example in examples:
            query, grade = row_of(example, "query", example.text or ""), relevance(example.label)
            if example.pair:
                cases[query].passages.append(
                    (row_of(example, "passage", example.pair), 1.0 if grade is None else grade)
                )
            self._count(given=example.label is not None, used=grade is not None)
        return rows, cases

    def _training_labels(self, cases: list[Case]) -> Arrays:
        """Empty unless the whole batch has them."""
        if all(case.relevance is not None for case in cases):
            return {"labels": np.array([[case.relevance] for case in cases], np.float32)}
        if self._grading.decision == Decision.LABEL_SET and self.counts["labelled"]:
            numbers = range(len(self._grading.labels))
            return {"labels": np.array([np.isin(numbers, case.classes or []) for case in cases], np.float32)}
        classes = [case.classes[0] for case in cases if case.classes]
        return {"labels": np.array(classes)} if len(classes) == len(cases) else {}

    def _how_to_transcribe(self, prompt: Arrays) -> Arrays:
        room = (decoder_positions(self._model) or _MOST_SPOKEN_TOKENS) - prompt[DECODER_START].shape[1]
        names = ("eos_token_id", "suppress_tokens", "begin_suppress_tokens")
        settings = {
            name: np.atleast_1d(own) for name in names if (own := getattr(self._speech, name)) not in (None, [])
        }
        return settings | {"most_tokens": np.array([min(room, _MOST_SPOKEN_TOKENS)])}

    def _completed(self, arrays: Arrays) -> Arrays:
        """The inputs that the model takes, and no others. A decoder gets the tokens that it starts from."""
        like = self._like.arrays
        if isinstance(self._encoder, TextsWithImages):
            return arrays
        if DECODER_START in like:
            arrays[DECODER_START] = like[DECODER_START][:, :1]
            if self._speech and "input_features" in arrays:
                arrays |= media.decoder_start(self._model, self._speech, arrays["input_features"])
        return {name: arrays[name] if name in arrays else np.zeros_like(arrays["input_ids"]) for name in like}

    def _shapes(self, arrays: Arrays) -> dict[str, int]:
        shapes = {"batch_size": self._spec.shapes.batch_size}
        fixed = "input_ids" in arrays and not self._own_lengths
        return shapes | {"sequence_length": arrays["input_ids"].shape[1]} if fixed else shapes


def _bare_case(example: Example) -> Case:
    """Its place has no folder in it, since a copy of the file elsewhere shares this job's cached reference."""
    file = example.image or example.audio
    asked = [message["content"] for message in example.messages or () if message["role"] == "user"]
    texts = [] if example.audio else [example.text, example.pair, *asked[-1:]]
    preview = " | ".join(text if len(text) <= _PREVIEW else f"{text[:_PREVIEW]}…" for text in texts if text)
    return Case("/".join(file.parts[-2:]) if file else example.place.rpartition(", ")[2], preview)
