"""Checks an engine that does not give its logits, from what it does tell of each next token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.models.checks.answers import RAISE_THE_TOLERANCE, Comparison

# Engines write a huge negative number for a probability that has underflowed.
_LEAST = -80.0
# Next tokens are compared in only this many rows of a batch, since an engine needs a request for each.
COMPARED_ROWS = 4


@dataclass(frozen=True)
class Prediction:
    """What an engine tells of the token at one position."""

    # Its likeliest token. None where it tells nothing.
    top: int | None
    log_probabilities: dict[int, float]
    # Its highest log-probabilities in falling order, from an engine that does not say whose they are.
    highest: Sequence[float] = ()


class PredictionTally:
    """The error is that of the log-probabilities, as a share of the spread of the reference's logits.

    Without log-probabilities, it is how much less likely the reference finds the engine's token than its own.
    """

    def __init__(self) -> None:
        self._errors: list[float] = []
        self._spreads: list[float] = []
        self._equal: list[bool] = []

    def add(self, logits: np.ndarray, prediction: Prediction) -> None:
        if prediction.top is None:
            return
        logits = logits.astype(np.float64)
        expected = logits - np.logaddexp.reduce(logits)
        pairs = [(value, expected[token]) for token, value in prediction.log_probabilities.items()]
        if prediction.highest:
            pairs += zip(prediction.highest, np.sort(expected)[::-1], strict=False)
        errors = [max(theirs, _LEAST) - max(ours, _LEAST) for theirs, ours in pairs]
        errors = errors or [expected.max() - expected[prediction.top]]
        self._errors += errors
        self._spreads += [float(logits[np.isfinite(logits)].std())] * len(errors)
        self._equal.append(prediction.top == expected.argmax())

    def result(self, tolerance: float, remedy: str = RAISE_THE_TOLERANCE) -> Comparison:
        if not self._equal:
            return Comparison(
                mismatch="It gave no token that could be compared with the reference's.", remedy="See job.log."
            )
        errors = np.array(self._errors)
        error = math.sqrt(errors @ errors / (float(np.square(self._spreads).sum()) or 1.0))
        result = Comparison(float(np.abs(errors).max()), error, float(np.mean(self._equal)))
        if not error <= tolerance:
            result.mismatch = (
                f"Its next tokens differ from the reference's: {result.agreement:.0%} are the same, and the error is "
                f"{error:.2g} where the tolerance is {tolerance:g}."
            )
            result.remedy = remedy
        return result
