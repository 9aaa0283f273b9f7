"""Whether two answers are the same, but for rounding."""

from typing import Any

import numpy as np


def are_alike(right: Any, found: Any, tolerance: float) -> bool:
    """Texts and offsets must be equal. A vector may differ by this share of its norm, and a score by this much."""
    if isinstance(right, dict) and isinstance(found, dict):
        return right.keys() == found.keys() and all(are_alike(right[name], found[name], tolerance) for name in right)
    if isinstance(right, list) and isinstance(found, list) and any(isinstance(item, dict) for item in right + found):
        return len(right) == len(found) and all(are_alike(*pair, tolerance) for pair in zip(right, found, strict=True))
    if not (isinstance(right, list | float) and type(found) is type(right)):
        return bool(right == found)
    one, other = np.nan_to_num(np.array(right, float)), np.nan_to_num(np.array(found, float))
    scale = max(float(np.linalg.norm(one)), 1.0 if one.ndim == 0 else 1e-6)
    return one.shape == other.shape and float(np.linalg.norm(one - other)) <= tolerance * scale
