"""The right answers to the user's examples: those of the model's own library, for each example alone."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from runner.codec import JsonObject, encode
from runner.errors import Unsupported
from runner.models.checks.cases import AnswerCollector
from runner.models.checks.same_answer import is_same_answer
from runner.models.known_outputs import RowOutputs, recall_or_run
from runner.models.library_answers import Library
from runner.models.model import Model, to_numpy
from runner.models.preprocessing import ExampleBatch, Preprocessing
from runner.pipeline.batcher import collate, split, stack
from runner.pipeline.decoders import Decoder
from runner.pipeline.generation import rules_for
from runner.pipeline.readers import Reader
from runner.pipeline.records import Answer, Arrays, Record

_TOLERANCE = 1e-3
# The library answers this many of the first examples, and two of each unusual kind.
_FIRST = 4
# Where the library computes every answer anyway, our own forward pass gives the outputs for only this many examples.
_WITH_OUTPUTS = 64


class ForwardReference:
    """Each row goes through PyTorch alone, and through our decoder. The library confirms that on a sample."""

    def __init__(self, model: Model, examples: Preprocessing, known_outputs: Path | None) -> None:
        self._model, self._examples = model, examples
        self._known = RowOutputs(functools.partial(_run, model), examples.text_rows(), known_outputs)
        decoder = Decoder(examples.settings.decoder, examples.reader.tokenizer)
        self._collector = AnswerCollector(decoder, examples.cases)
        self._answers: list[Answer] = []
        self._has_answers = examples.settings.decoder.kind != "outputs"
        self._library = Library(model, examples.spec, examples.settings)
        # Of the model's outputs, once a batch has run.
        self.names: list[str] = []

    @property
    def has_enough_outputs(self) -> bool:
        return len(self._answers) >= _WITH_OUTPUTS and self._library.answers_otherwise

    def outputs(self, batch: ExampleBatch) -> Arrays:
        """In the batch's shape, with NaN for the padding."""
        each = list(map(self._known.of, batch.alone))
        if any(array.shape[:1] != (1,) for array in each[0].values()):  # It has no part for each row.
            found = _run(self._model, batch.arrays)
        else:
            text, size = self._examples.settings.reader.text, len(batch.row_info["counted"])
            left = text is not None and text.pad_left
            found = {
                name: stack([each[row % len(each)][name] for row in range(size)], _missing(array), left)
                for name, array in each[0].items()
            }
        self.names = list(found)
        if self._has_answers:
            self._answers += [answer for _, answer in self._collector.add(found, batch.row_info["counted"])]
        return found

    def answers(self) -> Iterator[Answer]:
        """Once all batches are through. Raises Unsupported if the library answers otherwise."""
        examples, library = self._examples, self._library
        if not self._has_answers:
            confirm_tokens(library, examples.reader, named_sample(examples))
        elif library.answers_otherwise:
            yield from (library.answer(record) or {} for record in examples.records)
        else:
            for number in _sample(examples):
                right = library.answer(examples.records[number])
                _confirm(library, examples.cases[number].place, right, self._answers[number])
            yield from self._answers


def confirm_answers(library: Library, reader: Reader, records: Sequence[Record]) -> None:
    """For records that no job has checked."""
    if not library.preprocesses_alike:
        return
    settings = library.settings
    decoder = Decoder(settings.decoder, reader.tokenizer)
    for record in records:
        item = reader.read(record)
        outputs = [split(_run(library.model, collate([row], settings.reader)), 1)[0] for row in item.rows]
        _confirm(library, "a made-up input", library.answer(record), decoder.decode(item.layout, outputs))


def confirm_tokens(library: Library, reader: Reader, records: Mapping[str, Record]) -> None:
    """For a model that is judged on its outputs, which are right if its tokens are. `records` are by their place."""
    if library.settings.reader.kind != "texts":
        return
    for place, record in records.items():
        theirs, ours = library.tokens(record), reader.read(record).rows[0]["input_ids"][0].tolist()
        _confirm(library, place, {"tokens": str(theirs)}, {"tokens": str(ours)})


def generated(
    library: Library,
    reader: Reader,
    records: Sequence[Record],
    changes: JsonObject,
    most: int | None = None,
    known_outputs: Path | None = None,
) -> Iterator[Answer]:
    """With at most `most` new tokens each. An answer is empty where the library cannot be asked."""
    settings = library.settings
    assert settings.generation is not None

    def write(record: Record, count: int, asked: Arrays) -> Arrays:
        answer = library.generate(record, asked, changes, count) or {}
        return {name: np.array(text) for name, text in answer.items()}

    for record in records:
        prompt = collate(reader.read(record).rows, settings.reader)
        count = rules_for(settings.generation, prompt, at_most=most).max_new_tokens
        asked, run = prompt | {"settings": np.array(encode([changes, count]))}, functools.partial(write, record, count)
        found = recall_or_run(known_outputs, asked, run)
        yield {name: str(text) for name, text in found.items()}


def named_sample(examples: Preprocessing) -> dict[str, Record]:
    return {examples.cases[number].place: examples.records[number] for number in _sample(examples)}


def _confirm(library: Library, place: str, right: Answer | None, ours: Answer) -> None:
    if right is None:
        return
    found = {name: value for name, value in ours.items() if name in right}
    if not is_same_answer(right, found, _TOLERANCE):
        raise Unsupported(
            f"For {place}, {library.name} gives {encode(right)[:150]}, and runner {encode(found)[:150]}. So the model "
            "has a setting that runner does not honour. Please report it; check=false times the model unchecked."
        )


def _sample(examples: Preprocessing) -> list[int]:
    """Readers go wrong on what is long, short, unusual in its characters, or of another form."""
    records, cases = examples.records, examples.cases
    numbers = range(len(records))
    by_length = sorted(numbers, key=lambda n: sum(window.length or 0 for window in cases[n].layout.windows))
    # ascii() spells out each character beyond ASCII, and repr() does not.
    by_characters = sorted(numbers, key=lambda n: len(ascii(records[n])) - len(repr(records[n])))
    forms = {(*records[n], records[n].get("role"), cases[n].layout.truncated): n for n in numbers}
    return sorted({*numbers[:_FIRST], *by_length[:2], *by_length[-2:], *by_characters[-2:], *forms.values()})


def _run(model: Model, inputs: Arrays) -> Arrays:
    with torch.inference_mode():
        outputs = model({name: torch.from_numpy(array) for name, array in inputs.items()})
    return {name: to_numpy(tensor) for name, tensor in outputs.items()}


def _missing(like: np.ndarray) -> float:
    return np.nan if like.dtype.kind == "f" else 0
