"""Checks the answers that were given under load, each against the reference's for its example alone."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runner.models.checks.answers import Comparison, Tally
from runner.models.checks.continuations import Generated
from runner.models.checks.quality import named
from runner.pipeline.records import Arrays

# The score that says how many answers were compared.
CHECKED = "checked_requests"
# What Python needs to hold one call's answer, beside its values.
_OVERHEAD_BYTES = 1000
_MOST_JUDGED = 24


class Answered(NamedTuple):
    """One call's outputs, with a row for each of its examples."""

    examples: list[int]
    outputs: list[np.ndarray]
    names: list[str]
    attention_mask: np.ndarray | None

    @property
    def size_bytes(self) -> int:
        return _OVERHEAD_BYTES + sum([output.nbytes for output in self.outputs])

    def row(self, row: int) -> list[np.ndarray]:
        rows = len(self.examples)
        return [
            output[row : row + 1] if rows > 1 and output.shape[:1] == (rows,) else output for output in self.outputs
        ]


def compare_with_reference(
    answers: Sequence[Answered], references: Sequence[Arrays], decisions: Sequence[tuple[str, int]], tolerance: float
) -> Comparison:
    by_example: dict[int, list[tuple[Answered, int]]] = {}
    for answer in answers:
        for row, example in enumerate(answer.examples):
            by_example.setdefault(example, []).append((answer, row))
    tally, count = Tally(decisions), 0
    for example, rows in by_example.items():
        reference = references[example]
        expected = list(reference.get("@names", reference))
        for answer, row in rows:
            if (outputs := named(expected, answer.row(row), answer.names)) is None:
                tally.add(dict.fromkeys(expected, answer.outputs[0]), answer.outputs)  # It refuses their number.
            # In a large file, only the first examples have their whole outputs stored.
            elif outputs.keys() <= reference.keys():
                mask = None if answer.attention_mask is None else answer.attention_mask[row] > 0
                wanted = {name: reference[name] for name in outputs}
                tally.add(wanted, [_unpadded(outputs[name], mask, wanted[name].shape) for name in outputs])
                count += 1
    if not count and not tally.failed:
        return Comparison(scores={CHECKED: 0})
    result = tally.result(tolerance)
    result.scores = {CHECKED: count}
    return result


def choose_to_judge(answers: Sequence[Generated]) -> list[Generated]:
    """The reference is slow, so it reads only some. First come those whose example also got another answer."""
    distinct: dict[int, list[Generated]] = {}
    for answer in answers:
        if answer not in (known := distinct.setdefault(answer.example, [])):
            known.append(answer)
    groups = list(distinct.values())
    random.Random(0).shuffle(groups)
    groups.sort(key=len, reverse=True)
    return [answer for group in groups for answer in group[-4:]][:_MOST_JUDGED]


def _unpadded(output: np.ndarray, mask: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if output.shape == shape or output.ndim < 2:
        return output
    if mask is not None and output.shape[1:2] == mask.shape:
        output = output[:, mask]
    if output.ndim == len(shape) + 1:  # The reference of an output for each token has no axis for the batch.
        output = output[0]
    # Audio is padded at its end, and its frames have no mask.
    return output[:, : shape[1]] if output.ndim == len(shape) == 3 else output
