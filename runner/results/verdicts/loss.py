"""What a model loses of the answers, beside its limit. The gate and the choice of a row both judge this."""

import math
from dataclasses import dataclass

from runner.results.stats import proof
from runner.results.stats.estimate import exceeds
from runner.schema.metric import Quality

# The mean of a loss that was not measured on examples that can prove anything.
UNKNOWN = math.inf


@dataclass(frozen=True)
class Loss:
    """The share of the answers that changed, or how far the task's `figure` became worse. Less is better."""

    mean: float
    # The examples behind it. 0 for made-up inputs, which prove nothing.
    count: int
    allowed: float = math.inf
    # See `proof.upper_bound`.
    spread: float | None = None
    figure: Quality | None = None
    # Stored runs show only that the share lies between `mean` and this.
    at_most: float | None = None

    @property
    def has_a_limit(self) -> bool:
        return self.allowed < math.inf

    @property
    def is_over(self) -> bool:
        return exceeds(self.mean, self.allowed)

    def is_proven(self, risk: float) -> bool:
        if self.is_over or not self.count:
            return False
        return proof.is_proven(self.mean, self.spread, self.count, self.allowed, risk)

    def is_ruled_out(self, risk: float) -> bool:
        if self.mean == UNKNOWN:
            return True
        return exceeds(proof.lower_bound(self.mean, self.spread, self.count, risk), self.allowed)

    def examples_needed(self, risk: float) -> int | None:
        """None if no number of such examples would prove the limit."""
        return None if self.is_over else proof.examples_needed(self.mean, self.spread, self.allowed, risk)
