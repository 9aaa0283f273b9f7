"""Whether a backend's outputs are the reference's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.schema.answer_metrics import AGREEMENT, MAX_ABS_ERROR, RELATIVE_ERROR
from runner.schema.examples import ChangedExample

RAISE_THE_TOLERANCE = "If that is acceptable, raise `tolerance`."
# benchmarks/tolerances.py measured these relative errors on a CPU, with synthetic inputs: float32 up to 4e-6, float16
# 2.6e-3, bfloat16 1.7e-2, an approximate GELU 1.9e-3, int8 0.14, int8-static 0.18 and int4 0.31. An overflow gives 1.
TOLERANCES = {
    "float32": 1e-3,
    "float16": 2e-2,
    "bfloat16": 1e-1,
    "gelu": 2e-2,
    "int8": 0.4,
    "int8-static": 0.4,
    "int4": 0.6,
    # llama.cpp's other types.
    **dict.fromkeys(("int6", "int5"), 0.4),
    **dict.fromkeys(("int3", "int2", "int1"), 0.6),
    # A server's: enough for half precision and 8 bits, and too little for another model.
    # SmolLM2-135M on llama-server has 0.0003 in F16, 0.03 in Q8_0 and 0.27 in Q4_0.
    "unknown": 0.1,
}


def default_tolerance(ran: Mapping[str, Any]) -> float:
    """That of the coarsest thing that really ran."""
    keys = ("dtype", "autocast", "kv_cache", "quantization", "approximated")
    kinds = [str(ran.get(key)) for key in keys]
    # A cache of another type than these has been quantised.
    if ran.get("kv_cache") not in (None, "off", *TOLERANCES):
        kinds.append("int8")
    return max(TOLERANCES.get(kind, 0.0) for kind in kinds)


@dataclass
class Comparison:
    max_abs_error: float | None = None
    relative_error: float | None = None
    agreement: float | None = None
    # Why the answers are not the same; None if they are.
    mismatch: str | None = None
    remedy: str = ""
    # Further metrics, by column name.
    scores: dict[str, float] = field(default_factory=dict)
    # On the user's examples: those that changed most, and why their labels may not mean what the model's do.
    changed: list[ChangedExample] = field(default_factory=list)
    label_warning: str | None = None
    # What each labelled example adds to the error of the task's figure, for pairing it with another model's.
    deviations: list[float] = field(default_factory=list)
    # What a model that generates has written for each example.
    texts: list[str] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return self.mismatch and f"{self.mismatch} {self.remedy}".strip()

    def metrics(self) -> dict[str, float | None]:
        return {
            MAX_ABS_ERROR.name: self.max_abs_error,
            RELATIVE_ERROR.name: self.relative_error,
            AGREEMENT.name: self.agreement,
            **self.scores,
        }


class Tally:
    """Compares batch by batch, and holds only sums. `decisions` names outputs, with the axis that is decided along."""

    def __init__(self, decisions: Iterable[tuple[str, int]] = ()) -> None:
        self._decisions = tuple(decisions)
        # For each output, the summed squares of the difference and of the reference.
        self._squares: dict[str, np.ndarray] = {}
        self._largest = 0.0
        self._equal = self._decided = 0
        self._problem: str | None = None

    def add(self, reference: Mapping[str, np.ndarray], answers: Sequence[np.ndarray]) -> None:
        """`answers` are in the reference's order."""
        if len(answers) != len(reference):
            self._problem = f"There are {len(answers)} outputs, but the reference has {len(reference)}."
            return
        given = dict(zip(reference, answers, strict=True))
        for name, expected in reference.items():
            if problem := _incomparable(expected, given[name]):
                self._problem = f"{_named(name)} {problem}."
                return
            finite = np.isfinite(expected)
            wanted = expected[finite].astype(np.float64)
            difference = given[name][finite].astype(np.float64) - wanted
            self._squares[name] = self._squares.get(name, 0) + np.array([difference @ difference, wanted @ wanted])
            self._largest = max(self._largest, float(np.abs(difference).max(initial=0.0)))
        self.add_decisions(self.decide(reference), self.decide(given))

    def decide(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            name: outputs[name].argmax(1 if outputs[name].ndim == 4 else axis)  # An image's classes come first.
            for name, axis in self._decisions
            if name in outputs and outputs[name].ndim and outputs[name].shape[axis] > 1
        }

    def add_decisions(self, expected: Mapping[str, np.ndarray], made: Mapping[str, np.ndarray]) -> None:
        for name in expected.keys() & made.keys():
            self._equal += int((expected[name] == made[name]).sum())
            self._decided += expected[name].size

    @property
    def failed(self) -> bool:
        """Whether some output could not even be compared."""
        return self._problem is not None

    def result(self, tolerance: float) -> Comparison:
        if self._problem:
            return Comparison(mismatch=self._problem)
        # Against a reference of zeros, the absolute error is all there is.
        errors = {name: math.sqrt(wrong / (whole or 1.0)) for name, (wrong, whole) in self._squares.items()}
        worst = max(errors, key=errors.__getitem__)
        result = Comparison(self._largest, errors[worst], self._equal / self._decided if self._decided else None)
        if errors[worst] > tolerance:
            result.mismatch = (
                f"{_named(worst)} differs from the reference by {errors[worst]:.2g} of its norm; the tolerance is "
                f"{tolerance:g}."
            )
            result.remedy = RAISE_THE_TOLERANCE
        return result


def compare(
    reference: Mapping[str, np.ndarray],
    answers: Sequence[np.ndarray],
    tolerance: float,
    decisions: Iterable[tuple[str, int]] = (),
) -> Comparison:
    tally = Tally(decisions)
    tally.add(reference, answers)
    return tally.result(tolerance)


def _named(output: str) -> str:
    return "The output" if output == "output" else f"The output {output}"


def _incomparable(expected: np.ndarray, actual: np.ndarray) -> str | None:
    if expected.shape != actual.shape:
        return f"has shape {actual.shape}, but the reference's is {expected.shape}"
    if (np.isnan(actual) & ~np.isnan(expected)).any():
        return "holds a NaN that the reference lacks"
    if ((np.isinf(actual) | np.isinf(expected)) & (actual != expected)).any():
        return "differs from the reference by an infinity"
    return None
