"""How many machines a rate needs, and what they cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from runner.results.report import Report
from runner.results.stats.estimate import ROUNDING, Estimate
from runner.results.verdicts.capacity import Capacity, above_zero
from runner.results.verdicts.drift import WITHIN_A_SWEEP


@dataclass(frozen=True)
class Sizing:
    capacity: Capacity
    # The requests a second to serve. None sizes one machine that runs at its capacity.
    rate: float | None
    price_per_hour: float | None

    @property
    def machines(self) -> int | None:
        return self.machines_at(self.capacity.estimate.value)

    def machines_at(self, capacity: float) -> int | None:
        return max(math.ceil(self.rate / capacity - ROUNDING), 1) if self.rate and capacity else None

    @property
    def cost_per_hour(self) -> float | None:
        if self.price_per_hour is None or not self.capacity.estimate.value:
            return None
        return (self.machines or 1) * self.price_per_hour

    @property
    def cost_per_million(self) -> float | None:
        """Machines that are not full cost as much as full ones."""
        if (hourly := self.cost_per_hour) is None:
            return None
        return hourly / ((self.rate or self.capacity.estimate.value) * 3600) * 1e6


def thrift(sizes: Mapping[Report, Sizing]) -> dict[Report, Estimate]:
    """Each row's requests for its money, so that more is better. Prices do not drift, so only capacities get that."""
    found = {}
    for report, sizing in sizes.items():
        steady = sizing.capacity.steady.widened(math.log1p(WITHIN_A_SWEEP) / 2)
        price = math.inf if sizing.price_per_hour is None else sizing.price_per_hour
        value, low, high = (
            (1 / count if (count := sizing.machines_at(capacity)) else capacity) / min(max(price, 1e-9), 1e12)
            for capacity in (
                above_zero(sizing.capacity.estimate).value if sizing.rate else steady.value,
                steady.low,
                steady.high,
            )
        )
        # Rows of equal cost are tied, and the one with the most room comes first.
        nudge = 1 + 1e-7 * math.log1p(steady.value)
        found[report] = Estimate(value * nudge, min(low, value) * 0.999, max(high, value) * 1.001)
    return found
