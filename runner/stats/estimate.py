"""A ratio with its 95% interval, and the arithmetic of such ratios."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, margin: float) -> Self:
        return cls(value, value / math.exp(margin), value * math.exp(margin))

    @property
    def margin(self) -> float:
        """Half of the interval's width, in natural logarithms."""
        return math.log(self.high / self.low) / 2

    @property
    def error(self) -> float:
        """How far the interval reaches, as a share of the value."""
        return self.high / self.value - 1

    def __truediv__(self, other: Self) -> Self:
        """The two were measured apart, so their errors add in squares."""
        return self.around(self.value / other.value, math.hypot(self.margin, other.margin))


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    value = math.exp(sum(math.log(estimate.value) for estimate in estimates) / len(estimates))
    return Estimate.around(value, math.hypot(*(estimate.margin for estimate in estimates)) / len(estimates))


def verdict(low: float | None, high: float | None) -> str | None:
    """Faster or slower, only where a speed-up's interval excludes 1."""
    if low is None or high is None or low <= 1 <= high:
        return None
    return "faster" if low > 1 else "slower"
