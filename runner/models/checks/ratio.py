"""A figure over many examples, such as an accuracy or a word error rate, with how much the examples differ."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Ratio:
    """The sum of the examples' parts over the sum of their wholes, such as wrong words over spoken words."""

    parts: list[float] = field(default_factory=list)
    wholes: list[float] = field(default_factory=list)

    def add(self, part: float, whole: float = 1) -> None:
        self.parts.append(part)
        self.wholes.append(whole)

    def __bool__(self) -> bool:
        return any(self.wholes)

    def __len__(self) -> int:
        return len(self.parts)

    @property
    def value(self) -> float:
        return float(sum(self.parts) / sum(self.wholes))

    @property
    def deviations(self) -> np.ndarray:
        """What each example adds to the error of `value`. The tokens of one example are not independent."""
        parts, wholes = np.array(self.parts, float), np.array(self.wholes, float)
        return (parts - self.value * wholes) / wholes.mean()
