"""Whether a limit on the answers holds on examples that are still to come. docs/method.md explains it.

An example's loss is the share of its answer that changed, or how far its figure of quality fell. It is at most 1.
"""

import bisect

from runner.results.stats.estimate import exceeds

_MOST_EXAMPLES = 10**7


def upper_bound(mean: float, spread: float | None, count: int, risk: float) -> float:
    """The true mean loss is above this with a chance of at most `risk`.

    `spread` is the losses' standard deviation. None stands for losses of 0 or 1, which gives Clopper and Pearson's
    bound. As in that, one more example is added that went as badly as can be. So no change in 40 proves little.
    """
    from scipy import special

    if spread is None:
        lost = min(max(mean, 0), 1) * count
        return 1.0 if lost >= count else float(special.betaincinv(lost + 1, count - lost, 1 - risk))
    total, squares = mean * count + 1, (spread**2 + mean**2) * count + 1
    # The sum is taken to be as skewed as its variance allows, which is when it comes from a few whole losses.
    variance = max(squares - total**2 / (count + 1), 1e-9)
    return (total + float(special.gammaincinv(variance, 1 - risk)) - variance) / (count + 1)


def lower_bound(mean: float, spread: float | None, count: int, risk: float) -> float:
    """The true mean loss is below this with a chance of at most `risk`."""
    return 1 - upper_bound(1 - mean, None, count, risk) if spread is None else -upper_bound(-mean, spread, count, risk)


def is_proven(mean: float, spread: float | None, count: int, limit: float, risk: float) -> bool:
    return not exceeds(upper_bound(mean, spread, count, risk), limit)


def examples_needed(mean: float, spread: float | None, limit: float, risk: float) -> int | None:
    """How many would prove the limit, if they were like those so far. None if no number would."""
    if not is_proven(mean, spread, _MOST_EXAMPLES, limit, risk):
        return None
    counts = range(1, _MOST_EXAMPLES + 1)
    return counts[bisect.bisect_left(counts, True, key=lambda count: is_proven(mean, spread, count, limit, risk))]
