"""The words of a gate, which `compare` and a paired run share. Only a gate that passed may print that word."""

from collections.abc import Sequence

from runner.results.stats.estimate import Estimate, GateStatus
from runner.views import text

# Of one job or figure, in a table.
AGAINST_THE_LIMIT = {
    GateStatus.PASSED: "within",
    GateStatus.FAILED: "over",
    GateStatus.INCONCLUSIVE: "cannot tell",
    None: "",
}
_MOST_REASONS = 3


def sentence(verdict: GateStatus, reasons: Sequence[str]) -> str:
    more = len(reasons) - _MOST_REASONS
    listed = "; ".join(reasons[:_MOST_REASONS]) + (f"; and {more} more" if more > 0 else "")
    return text.plain(f"{verdict.capitalize()}: {listed}.")


def change(ratio: Estimate) -> str:
    """New time over old, with its 95% interval."""
    return f"{ratio.value - 1:+.1%} ({ratio.low - 1:+.1%} to {ratio.high - 1:+.1%})"


def percent(share: float) -> str:
    return f"{share * 100:g}%"
