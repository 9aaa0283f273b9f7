"""A ratio with its 95% interval, the arithmetic of such ratios, and what an interval lets us say."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Self

# Standard deviations on each side of a 95% interval.
Z_95 = 1.96
# What floating-point arithmetic may add to a figure that is exactly at its limit.
ROUNDING = 1e-7


class Direction(StrEnum):
    FASTER = auto()
    SLOWER = auto()


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, margin: float) -> Self:
        return cls(value, value / math.exp(margin), value * math.exp(margin))

    @classmethod
    def allowing(cls, value: float, allowance: float) -> Self:
        """With a fixed share on each side in place of a measured interval."""
        return cls.around(value, math.log1p(allowance))

    @property
    def margin(self) -> float:
        """Half of the interval's width, in natural logarithms."""
        return math.log(self.high / self.low) / 2

    @property
    def error(self) -> float:
        """How far the interval reaches, as a share of the value."""
        return self.high / self.value - 1

    @property
    def direction(self) -> Direction | None:
        """Of a speed-up, only where its interval excludes 1."""
        if self.low > 1:
            return Direction.FASTER
        return Direction.SLOWER if self.high < 1 else None

    def inverse(self) -> Self:
        """A speed-up as a ratio of times, or the other way round."""
        return type(self)(1 / self.value, 1 / self.high, 1 / self.low)

    def widened(self, margin: float) -> Self:
        """By an error that the interval does not cover yet."""
        return self.around(self.value, math.hypot(self.margin, margin))

    def __truediv__(self, other: Self) -> Self:
        """The two were measured apart, so their errors add in squares."""
        return self.around(self.value / other.value, math.hypot(self.margin, other.margin))


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    value = math.exp(sum(math.log(estimate.value) for estimate in estimates) / len(estimates))
    return Estimate.around(value, math.hypot(*(estimate.margin for estimate in estimates)) / len(estimates))


class GateStatus(StrEnum):
    PASSED = auto()
    FAILED = auto()
    INCONCLUSIVE = auto()


def gate(time_ratio: Estimate, threshold: float) -> GateStatus:
    """Judges new time over old against a slowdown that is still acceptable, such as 0.05.

    To fail, the slowdown must be real and its estimate over the threshold. Asking the whole interval to be over the
    threshold would miss many slowdowns of 15% at 5%.
    """
    if exceeds(time_ratio.value, 1 + threshold) and time_ratio.low > 1:
        return GateStatus.FAILED
    return GateStatus.PASSED if time_ratio.high <= 1 + threshold + ROUNDING else GateStatus.INCONCLUSIVE


def worst(statuses: Iterable[GateStatus]) -> GateStatus:
    """Inconclusive if there are none, since nothing was shown."""
    seen = set(statuses)
    if GateStatus.FAILED in seen:
        return GateStatus.FAILED
    return GateStatus.PASSED if seen == {GateStatus.PASSED} else GateStatus.INCONCLUSIVE


def exceeds(value: float, limit: float) -> bool:
    return value > limit + ROUNDING


def wilson(share: float, count: int) -> Estimate:
    """Wilson's 95% interval for a share of `count` trials. It stays honest at 0 and 1: 40 of 40 gives 0.91 to 1."""
    bounded, weight = min(max(share, 0), 1), Z_95**2 / count
    centre = (bounded + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * bounded * (1 - bounded) + weight**2 / 4) / (1 + weight)
    return Estimate(share, max(centre - reach, 0), min(centre + reach, 1))
