"""Finds the layers that int8 harms most: those whose inputs have a few huge values, which leave the rest few steps."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

# A layer's range shows in a few batches.
BATCHES = 32


def most_sensitive(batches: Iterable[Mapping[str, np.ndarray]], share: float) -> list[str]:
    """Each batch holds every layer's input, by the layer's name."""
    harm: Counter[str] = Counter()
    for inputs in batches:
        harm.update({name: _coarseness(values) for name, values in inputs.items()})
    return [name for name, _ in harm.most_common(min(math.ceil(share * len(harm)), len(harm) - 1))]


def _coarseness(values: np.ndarray) -> float:
    """One of int8's steps, over the size of a usual value."""
    return float(np.ptp(values)) / 255 / max(float(np.abs(values).mean()), 1e-12)
