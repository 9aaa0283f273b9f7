"""Answers on the user's own examples: agreement over all of them, accuracy and perplexity.

A reference holds each batch's decisions and losses under names that start with @. Whole outputs are large, so only
the first batches have them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from runner.checks.answers import Comparison, Tally

Arrays = dict[str, np.ndarray]

_WHOLE_BYTES = 128 * 2**20
_TOP = "@top "


class Grader:
    """Writes the references of one job's batches in turn, or grades a backend's answers against them."""

    def __init__(self, decisions: Iterable[tuple[str, int]], *, predicts_next_token: bool) -> None:
        self.tally = Tally(decisions)
        self._predicts = predicts_next_token
        self._kept_bytes = 0
        self._sums: Counter[str] = Counter()

    def reference(self, outputs: Arrays, inputs: Arrays, truth: Arrays, *, whole: bool = True) -> Arrays:
        real = real_part(outputs, inputs, truth["counted"])
        stored = {f"@{name}": array for name, array in truth.items()} | {"@names": np.array(list(outputs))}
        stored |= {_TOP + name: top for name, top in self.tally.decide(real).items()}
        if self._predicts:
            stored["@losses"] = _losses(outputs["logits"], inputs, truth["counted"])
        if whole and self._kept_bytes < _WHOLE_BYTES:
            self._kept_bytes += sum(array.nbytes for array in real.values())
            stored |= real
        return stored

    def grade(self, reference: Arrays, answers: Mapping[str, np.ndarray], inputs: Arrays) -> None:
        real = real_part(answers, inputs, reference["@counted"])
        expected = {name.removeprefix(_TOP): top for name, top in reference.items() if name.startswith(_TOP)}
        if real.keys() <= reference.keys():
            self.tally.add({name: reference[name] for name in real}, list(real.values()))
        elif not self.tally.failed:
            self.tally.add_decisions(expected, self.tally.decide(real))
        if self.tally.failed:
            return
        if "@labels" in reference and "logits" in real:
            labels = reference["@labels"][reference["@counted"]]
            right, theirs = (int((top == labels).sum()) for top in (real["logits"].argmax(-1), expected["logits"]))
            self._sums.update(labelled=int((labels >= 0).sum()), accuracy=right, reference_accuracy=theirs)
        if "@losses" in reference and "logits" in real:
            losses = _losses(answers["logits"], inputs, reference["@counted"])
            self._sums.update(
                {"tokens": len(losses), "perplexity": losses.sum(), "reference_perplexity": reference["@losses"].sum()}
            )

    def result(self, tolerance: float) -> Comparison:
        result, sums = self.tally.result(tolerance), self._sums
        for prefix in () if self.tally.failed else ("", "reference_"):
            if sums["labelled"]:
                result.scores[f"{prefix}accuracy"] = sums[f"{prefix}accuracy"] / sums["labelled"]
            if sums["tokens"] and (loss := sums[f"{prefix}perplexity"] / sums["tokens"]) < 700:
                result.scores[f"{prefix}perplexity"] = math.exp(loss)
        return result


def named(expected: Sequence[str], answers: Sequence[np.ndarray], names: Sequence[str]) -> Arrays | None:
    """By name where the runtime has the reference's, since a model from elsewhere may lack some. Otherwise by order."""
    if names and set(names) <= set(expected):
        return dict(zip(names, answers, strict=True))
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
