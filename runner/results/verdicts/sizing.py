"""How many machines a rate needs, and what they cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.results import noise
from runner.results.capacity import Capacity, above_zero, capacities
from runner.results.limits import Limits
from runner.results.row import Row
from runner.results.stats.estimate import ROUNDING, Estimate
from runner.schema.load import ResponseLimits


@dataclass(frozen=True)
class Sizing:
    capacity: Capacity
    # The requests a second to serve. None sizes one machine that runs at its capacity.
    rate: float | None
    price_per_hour: float | None

    @property
    def machines(self) -> int | None:
        return self.machines_at(self.capacity.promised)

    def machines_at(self, capacity: float) -> int | None:
        return max(math.ceil(self.rate / capacity - ROUNDING), 1) if self.rate and capacity else None

    @property
    def cost_per_hour(self) -> float | None:
        if self.price_per_hour is None or not self.capacity.promised:
            return None
        return (self.machines or 1) * self.price_per_hour

    @property
    def cost_per_million(self) -> float | None:
        """Machines that are not full cost as much as full ones."""
        if (hourly := self.cost_per_hour) is None:
            return None
        return hourly / ((self.rate or self.capacity.promised) * 3600) * 1e6


def size(rows: Sequence[Row], limits: Limits) -> dict[Row, Sizing]:
    asked = ResponseLimits(limits.max_p95_ms, limits.max_ttft_ms, limits.max_tpot_ms)
    return {
        row: Sizing(capacity, limits.rate, row.report.settings.get("hardware.price_per_hour"))
        for row, capacity in capacities(rows, asked).items()
    }


def requests_for_the_money(sizes: Mapping[Row, Sizing]) -> dict[Row, Estimate]:
    """More is better. Prices do not drift, so only capacities get an allowance for that."""
    found = {}
    for row, sizing in sizes.items():
        steady = sizing.capacity.steady.widened(math.log1p(noise.WITHIN_A_SWEEP) / 2)
        measured = above_zero(sizing.capacity.estimate)
        rates = (measured.value if sizing.rate else steady.value, steady.low, steady.high)
        # Machines are bought for the share of a capacity that is promised.
        value, low, high = (_for_the_money(sizing, rate * measured.low / measured.value) for rate in rates)
        # Rows of equal cost are tied, and the one with the most room comes first.
        nudge = 1 + 1e-7 * math.log1p(steady.value)
        found[row] = Estimate(value * nudge, min(low, value) * 0.999, max(high, value) * 1.001)
    return found


def _for_the_money(sizing: Sizing, capacity: float) -> float:
    price = math.inf if sizing.price_per_hour is None else sizing.price_per_hour
    machines = sizing.machines_at(capacity)
    # The price is kept finite and above 0, so that ratios can be taken.
    return (1 / machines if machines else capacity) / min(max(price, 1e-9), 1e12)
