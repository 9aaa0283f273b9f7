"""Grades a job's answers batch by batch: their errors, their agreement, and the task's own figures.

The right answers lie beside the cases. For a model that has only outputs, a reference holds each batch's top entries
and losses under names that start with @. Whole outputs are large, so only the first batches have them.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from runner.models.checks import judges, retrieval
from runner.models.checks.answers import Comparison, Tally
from runner.models.checks.cases import AnswerCollector, Cases
from runner.pipeline.batcher import split
from runner.pipeline.decoders import Decoder
from runner.pipeline.records import Arrays, Layout, Window
from runner.pipeline.settings import DecoderKind
from runner.schema.answer_metrics import AGREEMENT, PERPLEXITY
from runner.schema.examples import Case, Decision, Grading

_WHOLE_BYTES = 128 * 2**20
_JUDGES: dict[DecoderKind, type[judges.Judge]] = {
    "label": judges.TopClass,
    "labels": judges.LabelSet,
    "regression": retrieval.Order,
    "score": retrieval.Order,
    "embedding": retrieval.Neighbours,
    "entities": judges.TokenLabels,
    "span": judges.Span,
    "letters": judges.Transcript,
}


def make_judge(grading: Grading, cases: Cases) -> judges.Judge:
    if grading.decision == Decision.TRANSCRIPT:
        return judges.Transcript(grading, cases)
    if grading.decision == Decision.ORDER:  # Also a classifier that has one label.
        return retrieval.Order(grading, cases)
    return _JUDGES.get(grading.decoder.kind, judges.TopTokens)(grading, cases)


def judge_outputs(judge: judges.Judge, grading: Grading, expected: Arrays, made: Arrays) -> None:
    """Of one batch without its examples, so that each position stands for itself. Some outputs hold no answer."""
    first, decoder = next(iter(expected.values())), Decoder(grading.decoder)
    needed = {"span": {"start_logits", "end_logits"}, "embedding": set()}.get(grading.decoder.kind, {"logits"})
    if first.ndim < 2 or not needed <= expected.keys() & made.keys():
        return
    offsets: list[tuple[int, int] | None] = [(place, place + 1) for place in range(first.shape[1])]
    layout = Layout([Window(offsets=offsets)])
    for theirs, ours in zip(split(expected, len(first)), split(made, len(first)), strict=True):
        judge.add(Case(), decoder.decode(layout, [theirs]), decoder.decode(layout, [ours]))


class Grader:
    """Writes the references of one job's batches in turn, or grades a backend's answers against them."""

    def __init__(self, grading: Grading, decisions: Sequence[tuple[str, int]], cases: Cases | None = None) -> None:
        """`decisions` give the agreement where the judge finds none, as in a segmenter's many outputs."""
        self.tally = Tally(decisions)
        self._cases = cases or Cases()
        self._grading, self._judge = grading, make_judge(grading, self._cases)
        self._next_case, self._right_answers = iter(self._cases), self._cases.right_answers()
        tokenizer = self._cases.tokenizer if grading.decoder.kind == "letters" else None
        self._collector = AnswerCollector(Decoder(grading.decoder, tokenizer), self._next_case)
        self._is_language_model = grading.task == "text-generation"
        self._kept_bytes = 0
        self._sums: Counter[str] = Counter()

    def without_outputs(self, names: list[str], row_info: Arrays) -> Arrays:
        """The reference of a batch that is judged on its answers alone."""
        return {f"@{name}": array for name, array in row_info.items()} | {"@names": np.array(names)}

    def reference(self, outputs: Arrays, inputs: Arrays, row_info: Arrays, *, whole: bool = True) -> Arrays:
        stored = self.without_outputs(list(outputs), row_info)
        if isinstance(self._judge, judges.TopTokens) and (tops := self._judge.decide(outputs, inputs)) is not None:
            stored["@decisions"] = tops
        if self._is_language_model and outputs["logits"].shape[:2] == inputs.get("input_ids", np.empty(0)).shape:
            stored["@losses"] = _losses(outputs["logits"], inputs, row_info["counted"])
        if whole and self._kept_bytes < _WHOLE_BYTES:
            real = real_part(outputs, inputs, row_info["counted"])
            self._kept_bytes += sum(array.nbytes for array in real.values())
            stored |= real
        return stored

    def grade(self, reference: Arrays, answers: Mapping[str, np.ndarray], inputs: Arrays) -> None:
        counted = reference["@counted"]
        real = real_part(answers, inputs, counted)
        if real.keys() <= reference.keys():
            self.tally.add({name: reference[name] for name in real}, list(real.values()))
        if self.tally.failed:
            return
        if not isinstance(self._judge, judges.TopTokens):
            if self._cases:
                for case, answer in self._collector.add(answers, counted):
                    self._judge.add(case, next(self._right_answers), answer)
        elif "@decisions" in reference and (made := self._judge.decide(answers, inputs)) is not None:
            for theirs, ours in zip(reference["@decisions"][counted], made, strict=False):
                self._judge.add(next(self._next_case), theirs, ours)
        if "@losses" in reference and "logits" in real:
            losses = _losses(answers["logits"], inputs, counted)
            self._sums.update(
                {"tokens": len(losses), "loss": losses.sum(), "reference loss": reference["@losses"].sum()}
            )

    def grade_made_up(self, reference: Arrays, answers: Arrays) -> None:
        """Made-up inputs have no padding and no labels, and their reference is whole."""
        expected = {name: reference[name] for name in answers}
        self.tally.add(expected, list(answers.values()))
        if self._grading.decision != Decision.TOP and not self.tally.failed:
            judge_outputs(self._judge, self._grading, expected, answers)

    def result(self, tolerance: float) -> Comparison:
        result, sums = self.tally.result(tolerance), self._sums
        if self.tally.failed:
            return result
        result.scores = self._judge.scores()
        result.agreement = result.scores.pop(AGREEMENT.name, result.agreement)
        for metric, loss in ((PERPLEXITY, sums["loss"]), (PERPLEXITY.reference, sums["reference loss"])):
            if sums["tokens"] and loss / sums["tokens"] < 700:  # More would overflow.
                result.scores[metric.name] = math.exp(loss / sums["tokens"])
        if self._cases:
            result.changed, result.label_warning = self._judge.changed(), self._judge.label_warning()
            result.deviations = self._judge.ours.deviations.tolist() if self._judge.ours else []
        return result


def named(expected: Sequence[str], answers: Sequence[np.ndarray], names: Sequence[str]) -> Arrays | None:
    """By name where the runtime has the reference's names, as a graph may have other outputs. Otherwise by order."""
    if names and set(names) <= set(expected):
        return dict(zip(names, answers, strict=True))
    if set(expected) <= set(names):
        return {name: answers[names.index(name)] for name in expected}
    return dict(zip(expected, answers, strict=True)) if len(expected) == len(answers) else None


def real_part(outputs: Mapping[str, np.ndarray], inputs: Arrays, counted: np.ndarray) -> Arrays:
    """Without the rows that fill the batch up, and without padding, where no runtime owes any value."""
    mask = inputs.get("attention_mask") if "decoder_input_ids" not in inputs else None

    def real(array: np.ndarray) -> np.ndarray:
        if mask is not None and array.ndim == 3 and array.shape[:2] == mask.shape:
            return array[(mask > 0) & counted[:, None]]
        return array[counted] if array.shape[:1] == counted.shape else array

    return {name: real(array) for name, array in outputs.items()}


def _losses(logits: np.ndarray, inputs: Arrays, counted: np.ndarray) -> np.ndarray:
    """Minus the log probability of each token but an example's first. The texts are padded on the right."""
    ids = inputs["input_ids"]
    real = (inputs.get("attention_mask", np.ones_like(ids))[:, 1:] > 0) & counted[:, None]
    scores = logits[:, : ids.shape[1] - 1][real].astype(np.float32)
    scores -= scores.max(-1, keepdims=True, initial=-np.inf)
    return np.log(np.exp(scores).sum(-1, dtype=np.float64)) - scores[np.arange(len(scores)), ids[:, 1:][real]]
