"""How fast each of several candidates is, from rounds that they ran in turns. docs/method.md explains it.

The logarithm of a round's speed is the sum of what its candidate, its turn, its sitting and its process add. So two
candidates that never shared a turn are compared through those that they met, with a wider interval.
"""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from runner.results import noise
from runner.results.stats.estimate import Z_95, Estimate
from runner.results.stats.samples import Round

K = TypeVar("K")

# The assumed spread of a round counts for as much as this many measured rounds.
_ROUND_WEIGHT = 8
# A round that is further out than this many deviations counts for less.
_OUTLIER = 1.5


@dataclass(frozen=True)
class TimedRound:
    """One candidate's round in one turn."""

    candidate: Hashable
    # SITTING:NUMBER, where a sitting is one run of the command.
    turn: str
    batch_size: int
    round: Round

    @functools.cached_property
    def calls(self) -> list[tuple[tuple[int, int], float]]:
        """Each call's batch, which candidates of one batch size share, and its seconds."""
        batches = self.round.batches or [0] * len(self.round.seconds)
        return [((self.batch_size, batch), seconds) for batch, seconds in zip(batches, self.round.seconds, strict=True)]


class RelativeSpeeds:
    def __init__(self, rounds: Sequence[TimedRound]) -> None:
        self._places: dict[Hashable, int] = {}
        spreads: dict[int, float] = {}
        design = np.zeros((len(rounds), 4 * len(rounds)))
        for row, timed in enumerate(rounds):
            sitting = timed.turn.partition(":")[0]
            process = ("process", timed.candidate, sitting, timed.round.pair)
            effects = {
                timed.candidate: 100.0,
                ("turn", timed.turn): noise.TURN_SPREAD,
                ("sitting", sitting): noise.SITTING_SPREAD,
            }
            for name, spread in (effects | {process: noise.PROCESS_SPREAD / math.sqrt(2)}).items():
                column = self._places.setdefault(name, len(self._places))
                design[row, column], spreads[column] = 1, spread
        if rounds:
            prior = np.diag([spread**-2 for spread in spreads.values()])
            self._effects, self._covariance = _fit(design[:, : len(spreads)], _log_speeds(rounds), prior)

    def speed(self, candidate: Hashable) -> float:
        """In examples a second."""
        return math.exp(self._effects[self._places[candidate]])

    def ratio(self, one: Hashable, other: Hashable, deviations: float = Z_95) -> Estimate:
        """How many times as fast `one` is."""
        a, b, spread = self._places[one], self._places[other], self._covariance
        error = math.sqrt(max(spread[a, a] + spread[b, b] - 2 * spread[a, b], 0))
        return Estimate.around(self.speed(one) / self.speed(other), deviations * error)


def _fit(design: np.ndarray, speeds: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares with Huber's weights. Returns the effects and their covariance."""
    weights, spread = np.ones(len(speeds)), noise.ROUND_SPREAD
    for _ in range(4):
        weighted = design.T * weights / spread**2
        covariance = np.linalg.inv(weighted @ design + prior)
        effects = covariance @ (weighted @ speeds)
        errors = speeds - design @ effects
        freedom = len(speeds) - float(((design @ covariance) * weighted.T).sum())
        squares = float(weights @ errors**2) + _ROUND_WEIGHT * noise.ROUND_SPREAD**2
        spread = max(math.sqrt(squares / (freedom + _ROUND_WEIGHT)), noise.LEAST_ROUND_SPREAD)
        weights = np.minimum(1, _OUTLIER * spread / np.maximum(np.abs(errors), 1e-12))
    return effects, covariance


def _log_speeds(rounds: Sequence[TimedRound]) -> np.ndarray:
    """As if each round had met batches of the average cost."""
    costs = _batch_costs(rounds)
    work = [timed.batch_size * sum(costs[batch] for batch, _ in timed.calls) for timed in rounds]
    return np.log(np.divide(work, [sum(timed.round.seconds) for timed in rounds]))


def _batch_costs(rounds: Sequence[TimedRound]) -> dict[tuple[int, int], float]:
    """Texts differ in length. This is each batch's time over the mean of all batches of its size."""
    calls = [(timed.candidate, batch, seconds) for timed in rounds for batch, seconds in timed.calls[:32]]
    costs = {batch: 1.0 for timed in rounds for batch, _ in timed.calls}
    for _ in range(3):
        usual = _medians([(candidate, seconds / costs[batch]) for candidate, batch, seconds in calls])
        costs |= _medians([(batch, seconds / usual[candidate]) for candidate, batch, seconds in calls])
    by_size = defaultdict(list)
    for (size, _), cost in costs.items():
        by_size[size].append(cost)
    means = {size: statistics.fmean(alike) for size, alike in by_size.items()}
    return {batch: cost / means[batch[0]] for batch, cost in costs.items()}


def _medians(pairs: Sequence[tuple[K, float]]) -> dict[K, float]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return {key: statistics.median(values) for key, values in groups.items()}
