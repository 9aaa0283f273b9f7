"""The user's examples as records for the pipeline, and as cases that hold their labels."""

import dataclasses
from typing import Any

import numpy as np

from runner.models.model import Model
from runner.models.user_labels import Classes, answers_in, relevance
from runner.pipeline.records import Arrays, Record
from runner.pipeline.settings import ReaderKind
from runner.schema.examples import Case, Decision, Example, ExampleCounts, Grading

_PREVIEW = 160


def record_of(example: Example, kind: ReaderKind, *, generates: bool) -> Record:
    """With the fields that this kind of reader is for. A generation leaves out the answer that ends a chat."""
    messages = list(example.messages or ())
    while generates and messages and messages[-1]["role"] == "assistant":
        messages.pop()
    fields: dict[str, Any] = {}
    if kind in ("texts", "texts with images"):
        fields = {"text": example.text, "text_pair": example.pair, "messages": messages, "role": example.role}
    if kind in ("images", "texts with images"):
        fields["image"] = example.image and str(example.image)
    if kind == "recordings":
        fields["audio"] = example.audio and str(example.audio)
    return {name: value for name, value in fields.items() if value}


class CaseBuilder:
    """Reads each example's label as the model's task needs it, and counts the labels that it could use."""

    def __init__(self, model: Model, grading: Grading, *, transcribes: bool, generates: bool = False) -> None:
        self._model, self._grading, self._transcribes = model, grading, transcribes
        self._answers_in_text = generates or grading.decision == Decision.SPAN
        self._classes = Classes(grading.decoder.labels)
        self._queries: dict[str | None, int] = {}
        self.counts = ExampleCounts(count=0, labelled=0, ignored_labels=0, truncated=0)

    def cases_of(self, examples: list[Example]) -> tuple[list[Example], list[Case]]:
        """Also returns what each case is made from."""
        if self._model.task == "sentence-similarity" and any(example.pair for example in examples):
            return self._queries_and_passages(examples)
        return examples, list(map(self._case, examples))

    def for_training(self, cases: list[Case]) -> Arrays:
        """Empty unless the whole batch has them."""
        if all(case.relevance is not None for case in cases):
            return {"labels": np.array([[case.relevance] for case in cases], np.float32)}
        if self._grading.decision == Decision.LABEL_SET and self.counts["labelled"]:
            numbers = range(len(self._grading.decoder.labels))
            return {"labels": np.array([np.isin(numbers, case.classes or []) for case in cases], np.float32)}
        classes = [case.classes[0] for case in cases if case.classes]
        return {"labels": np.array(classes)} if len(classes) == len(cases) else {}

    def _case(self, example: Example) -> Case:
        case, decision = _bare_case(example), self._grading.decision
        given = example.label is not None or example.answers is not None
        if self._model.task == "automatic-speech-recognition":
            # A speaker's folder is no label.
            transcript = example.text or (example.label if example.place != str(example.audio) else None)
            case.transcript = transcript if self._transcribes else None
            given = transcript is not None
        elif self._answers_in_text:
            case.answers = example.answers or answers_in(example.label)
        elif decision == Decision.ORDER:
            case.relevance = relevance(example.label) if len(self._grading.decoder.labels) <= 1 else None
            case.query = self._queries.setdefault(example.text, len(self._queries)) if example.pair else None
        elif self._model.classifies and decision == Decision.LABEL_SET:
            case.classes = self._classes.several(example)
        elif self._model.classifies:
            case.classes = self._classes.one(example)
        used = any(label is not None for label in (case.classes, case.relevance, case.transcript, case.answers))
        self._count(given=given, used=used)
        return case

    def _count(self, *, given: bool, used: bool) -> None:
        self.counts["count"] += 1
        if given:
            self.counts["labelled" if used else "ignored_labels"] += 1

    def _queries_and_passages(self, examples: list[Example]) -> tuple[list[Example], list[Case]]:
        """An embedder encodes the two texts of a pair apart, and each different text once."""
        rows: list[Example] = []
        cases: list[Case] = []
        places: dict[tuple[str, str], int] = {}

        def row_of(example: Example, role: str, text: str) -> int:
            if (role, text) not in places:
                places[role, text] = len(rows)
                rows.append(Example(example.place, text, role=role))
                cases.append(dataclasses.replace(_bare_case(rows[-1]), is_passage=role == "passage"))
            return places[role, text]

        for example in examples:
            query, grade = row_of(example, "query", example.text or ""), relevance(example.label)
            if example.pair:
                passage = row_of(example, "passage", example.pair)
                cases[query].passages.append((passage, 1.0 if grade is None else grade))
            self._count(given=example.label is not None, used=grade is not None)
        return rows, cases


def _bare_case(example: Example) -> Case:
    """Its place has no folder in it, since a copy of the file elsewhere shares this job's cached reference."""
    file = example.image or example.audio
    asked = [message["content"] for message in example.messages or () if message["role"] == "user"]
    texts = [] if example.audio else [example.text, example.pair, *asked[-1:]]
    preview = " | ".join(text if len(text) <= _PREVIEW else f"{text[:_PREVIEW]}…" for text in texts if text)
    return Case("/".join(file.parts[-2:]) if file else example.place.rpartition(", ")[2], preview)
