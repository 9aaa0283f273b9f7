"""Whether two answers are the same, but for rounding."""

from typing import Any

import numpy as np


def is_same_answer(right: Any, found: Any, tolerance: float) -> bool:
    """Texts and offsets must be equal. A vector may differ by this share of its norm, and a score by this much."""
    if isinstance(right, dict) and isinstance(found, dict):
        if right.keys() != found.keys():
            return False
        return all(is_same_answer(right[name], found[name], tolerance) for name in right)
    if isinstance(right, list) and isinstance(found, list) and any(isinstance(item, dict) for item in right + found):
        if len(right) != len(found):
            return False
        return all(is_same_answer(one, other, tolerance) for one, other in zip(right, found, strict=True))
    if isinstance(right, list | float) and type(found) is type(right):
        return _is_close(np.nan_to_num(np.array(right, float)), np.nan_to_num(np.array(found, float)), tolerance)
    return bool(right == found)


def _is_close(right: np.ndarray, found: np.ndarray, tolerance: float) -> bool:
    scale = max(float(np.linalg.norm(right)), 1.0 if right.ndim == 0 else 1e-6)
    return right.shape == found.shape and float(np.linalg.norm(right - found)) <= tolerance * scale
