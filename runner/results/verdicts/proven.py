"""Which candidates are proven to keep the limits on the answers. docs/method.md explains it.

All candidates of one verdict share a risk of 5% that the chosen one breaks a limit on examples still to come.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from runner.results.limits import Limit, Limits, Miss
from runner.results.row import Row
from runner.results.stats.estimate import exceeds
from runner.results.stats.proof import examples_needed, is_proven, lower_bound

RISK = 0.05
# The first candidate is tested with this risk. After each that is neither proven nor ruled out, the next gets half of
# what is left.
_FIRST_RISK = 0.04
# A candidate is ruled out if it is this unlikely to be within the limit. That uses up next to none of the risk.
_RULED_OUT = 0.01
_LEFT = RISK * (1 - _RULED_OUT) - _FIRST_RISK


@dataclass(frozen=True)
class _Loss:
    """Of one row against one limit. Less is better, so an agreement is turned into the share that changed."""

    limit: Limit
    allowed: float
    # None if it was not measured on examples that can prove anything.
    mean: float | None
    spread: float | None = None
    count: int = 0

    def is_proven(self, risk: float) -> bool:
        return self.mean is not None and is_proven(self.mean, self.spread, self.count, self.allowed, risk)

    def is_ruled_out(self) -> bool:
        return self.mean is None or exceeds(lower_bound(self.mean, self.spread, self.count, _RULED_OUT), self.allowed)

    def needs_all_the_risk(self) -> bool:
        """Whether there are so few examples that nothing could be proven with less."""
        return not is_proven(0, None, self.count, self.allowed, _FIRST_RISK)

    def miss(self, risk: float) -> Miss:
        needed = None
        if self.mean is not None and not exceeds(self.mean, self.allowed):
            needed = examples_needed(self.mean, self.spread, self.allowed, risk)
        if self.limit == Limit.AGREEMENT:
            return Miss(
                self.limit, None if self.mean is None else 1 - self.mean, 1 - self.allowed, examples_needed=needed
            )
        return Miss(self.limit, self.mean, self.allowed, examples_needed=needed)


def misses_on_answers(
    fastest_first: Sequence[Row], limits: Limits, undecided: Collection[Row] = ()
) -> dict[Row, list[Miss]]:
    """The order is that of the tests, and must not depend on the answers. A test that takes all the risk is the last.

    `undecided` rows are still to be checked on more examples, so they can only be ruled out.
    """
    misses: dict[Row, list[Miss]] = {}
    unproven: dict[Hashable, list[Miss]] = {}
    is_spent = False
    for row in fastest_first:
        losses = list(_losses(row, limits))
        risk = _LEFT / 2 ** len(unproven) if unproven else _FIRST_RISK
        if ruled_out := [loss.miss(risk) for loss in losses if loss.is_ruled_out()]:
            misses[row] = ruled_out
        elif losses and row.variant in unproven:  # Another batch size would be another chance for the same weights.
            misses[row] = unproven[row.variant]
        elif row in undecided:
            misses[row] = []
        else:
            if not unproven and any(loss.needs_all_the_risk() for loss in losses):
                risk = RISK
            misses[row] = [loss.miss(risk) for loss in losses if is_spent or not loss.is_proven(risk)]
            if misses[row]:
                unproven[row.variant] = misses[row]
                is_spent |= risk == RISK
    return misses


def needs_proof(row: Row, limits: Limits) -> bool:
    return any(_losses(row, limits))


def could_be_proven(row: Row, limits: Limits) -> bool:
    """Whether a variant that changed no answer would pass on as many examples."""
    losses = [replace(loss, mean=0, spread=None) for loss in _losses(row, limits)]
    return not row.report.is_checked_in_full or all(loss.count and loss.is_proven(_FIRST_RISK) for loss in losses)


def examples_to_check(limits: Limits) -> int:
    """Enough to prove the limits for a model whose loss is half of what they allow. More would rarely help."""
    tightest = min(1 - (limits.agreement or 0), limits.max_accuracy_drop or 1, 0.01)
    return math.ceil(round(25 / max(tightest, 1e-6), 6))


def _losses(row: Row, limits: Limits) -> Iterator[_Loss]:
    if row.has_the_same_numbers:
        return
    if row.report.kind == "training" and not limits.are_on_answers:  # Nothing is shipped.
        return
    # Its answers are unknown. If nothing was rounded, that is no reason to prefer a slower row unless the user asks.
    if not row.checked and not limits.are_on_answers and (row.source or row.keeps_the_precision):
        return
    # An earlier release may have judged it on the examples that calibrated it.
    examples = 0 if row.get("backend.hold_out") is False else row.examples or 0
    # Equal next tokens prove nothing of a whole text. A transcript has always been judged as a whole.
    unfinished = row["agreement_unfinished"]
    if row.new_tokens and unfinished is None and row.task != "automatic-speech-recognition":
        examples = 0
    if limits.agreement:
        changed = None if row.agreement is None or not examples else 1 - row.agreement + (unfinished or 0)
        count = int(row["agreement_count"] or examples)
        yield _Loss(Limit.AGREEMENT, 1 - limits.agreement, changed, row["agreement_spread"], count)
    if limits.max_accuracy_drop is not None:
        drop, spread = row["quality_drop"], row["quality_drop_spread"]
        ours, theirs = row["accuracy"], row["reference_accuracy"]
        if drop is None and ours is not None and theirs is not None:
            # Earlier releases stored no drop. Only an answer that changed can have become right or wrong.
            drop, spread = theirs - ours, math.sqrt(1 - (row.agreement or 0))
        count = int(row["quality_drop_count"] or examples)
        yield _Loss(Limit.ACCURACY_DROP, limits.max_accuracy_drop, drop if examples else None, spread, count)
