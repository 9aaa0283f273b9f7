"""Grades a job's answers batch by batch: their errors, their agreement, and the task's own figures.

A reference holds each batch's decisions and losses under names that start with @. Whole outputs are large, so only
the first batches have them.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from runner.checks import judges, retrieval
from runner.checks.answers import Comparison, Tally
from runner.checks.cases import Cases
from runner.schema.examples import Decision, Grading

Arrays = dict[str, np.ndarray]

_WHOLE_BYTES = 128 * 2**20
_JUDGES: dict[Decision, type[judges.Judge]] = {
    Decision.LABEL_SET: judges.LabelSet,
    Decision.NEIGHBOURS: retrieval.Neighbours,
    Decision.ORDER: retrieval.Order,
    Decision.SPAN: judges.Span,
    Decision.TRANSCRIPT: judges.Transcript,
}


def make_judge(grading: Grading, cases: Cases) -> judges.Judge:
    whole = grading.task.endswith(("classification", "ranking")) and grading.task != "token-classification"
    return _JUDGES.get(grading.decision, judges.TopClass if whole else judges.TopTokens)(grading, cases)


class Grader:
    """Writes the references of one job's batches in turn, or grades a backend's answers against them."""

    def __init__(self, grading: Grading, decisions: Sequence[tuple[str, int]], cases: Cases | None = None) -> None:
        """`decisions` give the agreement where the judge finds none, as in a segmenter's many outputs."""
        self.tally = Tally(decisions)
        self._cases = cases or Cases()
        self._judge, self._next_case = make_judge(grading, self._cases), iter(self._cases)
        self._predicts = grading.task == "text-generation"
        self._kept_bytes = 0
        self._sums: Counter[str] = Counter()

    def reference(self, outputs: Arrays, inputs: Arrays, truth: Arrays, *, whole: bool = True) -> Arrays:
        stored = {f"@{name}": array for name, array in truth.items()} | {"@names": np.array(list(outputs))}
        if (decisions := self._judge.decide(outputs, inputs | truth)) is not None:
            stored["@decisions"] = decisions
        if self._predicts and outputs["logits"].shape[:2] == inputs.get("input_ids", np.empty(0)).shape:
            stored["@losses"] = _losses(outputs["logits"], inputs, truth["counted"])
        if whole and self._kept_bytes < _WHOLE_BYTES:
            real = real_part(outputs, inputs, truth["counted"])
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
        known = inputs | {name[1:]: array for name, array in reference.items() if name.startswith("@")}
        self._judge_rows(reference.get("@decisions"), self._judge.decide(answers, known), int(counted.sum()))
        if "@losses" in reference and "logits" in real:
            losses = _losses(answers["logits"], inputs, counted)
            self._sums.update(
                {"tokens": len(losses), "perplexity": losses.sum(), "reference_perplexity": reference["@losses"].sum()}
            )

    def grade_made_up(self, reference: Arrays, answers: Arrays, inputs: Arrays) -> None:
        """Made-up inputs have no padding and no labels, and their reference is whole."""
        expected = {name: reference[name] for name in answers}
        self.tally.add(expected, list(answers.values()))
        if self._judge.grading.decision != Decision.TOP and not self.tally.failed:
            self._judge_rows(self._judge.decide(expected, inputs), self._judge.decide(answers, inputs), None)

    def result(self, tolerance: float) -> Comparison:
        result, sums = self.tally.result(tolerance), self._sums
        if self.tally.failed:
            return result
        result.scores = self._judge.scores()
        result.agreement = result.scores.pop("agreement", result.agreement)
        for prefix in ("", "reference_"):
            if sums["tokens"] and (loss := sums[f"{prefix}perplexity"] / sums["tokens"]) < 700:
                result.scores[f"{prefix}perplexity"] = math.exp(loss)
        if self._cases:
            result.changed, result.doubt = self._judge.changed(), self._judge.doubt()
        return result

    def _judge_rows(self, expected: np.ndarray | None, made: np.ndarray | None, count: int | None) -> None:
        if expected is not None and made is not None:
            for theirs, ours, case in zip(expected[:count], made, self._next_case, strict=False):
                self._judge.add(case, theirs, ours)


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
