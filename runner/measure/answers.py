"""Whether a backend's outputs are the reference's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# docs/metrics.md has the measurements that these rest on.
TOLERANCES = {"float32": 1e-3, "float16": 2e-2, "bfloat16": 1e-1}


@dataclass
class Comparison:
    max_abs_error: float | None = None
    relative_error: float | None = None
    agreement: float | None = None
    # Why the answers are not the same; None if they are.
    mismatch: str | None = None


def compare(
    reference: Mapping[str, np.ndarray],
    answers: Sequence[np.ndarray],
    tolerance: float,
    decisions: Iterable[tuple[str, int]] = (),
) -> Comparison:
    """`answers` are in the reference's order. `decisions` names outputs, with the axis that is decided along."""
    if len(answers) != len(reference):
        return Comparison(mismatch=f"There are {len(answers)} outputs, but the reference has {len(reference)}.")
    given = dict(zip(reference, answers, strict=True))
    errors = {}
    for name, expected in reference.items():
        if problem := _incomparable(expected, given[name]):
            return Comparison(mismatch=f"The output {name} {problem}.")
        errors[name] = _errors(expected, given[name])
    worst = max(errors, key=lambda name: errors[name][1])
    result = Comparison(max(absolute for absolute, _ in errors.values()), errors[worst][1])
    equal = [
        (reference[name].argmax(axis) == given[name].argmax(axis)).ravel()
        for name, axis in decisions
        if name in reference and reference[name].ndim and reference[name].shape[axis] > 1
    ]
    if equal:
        result.agreement = float(np.concatenate(equal).mean())
    if errors[worst][1] > tolerance:
        result.mismatch = (
            f"The output {worst} differs from the reference by {errors[worst][1]:.2g} of its norm; the tolerance is "
            f"{tolerance:g}. If that is acceptable, raise `tolerance`."
        )
    return result


def _incomparable(expected: np.ndarray, actual: np.ndarray) -> str | None:
    if expected.shape != actual.shape:
        return f"has shape {actual.shape}, but the reference's is {expected.shape}"
    if (np.isnan(actual) & ~np.isnan(expected)).any():
        return "holds a NaN that the reference lacks"
    if ((np.isinf(actual) | np.isinf(expected)) & (actual != expected)).any():
        return "differs from the reference by an infinity"
    return None


def _errors(expected: np.ndarray, actual: np.ndarray) -> tuple[float, float]:
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)
    difference = actual[finite].astype(np.float64) - wanted
    # Against a reference of zeros, the absolute error is all there is.
    scale = float(np.linalg.norm(wanted)) or 1.0
    return float(np.abs(difference).max(initial=0.0)), float(np.linalg.norm(difference)) / scale
