"""Which candidates are proven to keep the limits on the answers. docs/method.md explains it.

All candidates of one verdict share a risk of 5% that the chosen one breaks a limit on examples still to come.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from runner.results.history import has_no_weights
from runner.results.limits import Limit, Limits, Miss
from runner.results.row import Row
from runner.results.stats.proof import examples_needed, is_proven
from runner.results.verdicts.loss import UNKNOWN, Loss

RISK = 0.05
# The first candidate is tested with this risk. After each that is neither proven nor ruled out, the next gets half of
# what is left.
_FIRST_RISK = 0.04
# A candidate is ruled out if it is this unlikely to be within the limit. That uses up next to none of the risk.
_RULED_OUT = 0.01
_LEFT = RISK * (1 - _RULED_OUT) - _FIRST_RISK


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
        losses = dict(_losses(row, limits))
        risk = _LEFT / 2 ** len(unproven) if unproven else _FIRST_RISK
        if ruled_out := [_miss(limit, loss, risk) for limit, loss in losses.items() if loss.is_ruled_out(_RULED_OUT)]:
            misses[row] = ruled_out
        elif losses and row.variant in unproven:  # Another batch size would be another chance for the same weights.
            misses[row] = unproven[row.variant]
        elif row in undecided:
            misses[row] = []
        else:
            if not unproven and any(map(_needs_all_the_risk, losses.values())):
                risk = RISK
            failed = [limit for limit, loss in losses.items() if is_spent or not loss.is_proven(risk)]
            misses[row] = [_miss(limit, losses[limit], risk) for limit in failed]
            if misses[row]:
                unproven[row.variant] = misses[row]
                is_spent |= risk == RISK
    return misses


def needs_proof(row: Row, limits: Limits) -> bool:
    return any(_losses(row, limits))


def could_be_proven(row: Row, limits: Limits) -> bool:
    """Whether a variant that changed no answer would pass on as many examples."""
    losses = [replace(loss, mean=0, spread=None) for _, loss in _losses(row, limits)]
    return not row.report.is_checked_in_full or all(loss.is_proven(_FIRST_RISK) for loss in losses)


def fewest_examples(limits: Limits) -> float:
    """That could prove the limit on the agreement, if no answer changed."""
    if not limits.agreement:
        return 0
    return examples_needed(0, None, 1 - limits.agreement, RISK) or math.inf


def examples_to_check(limits: Limits) -> int:
    """Enough to prove the limits for a model whose loss is half of what they allow. More would rarely help."""
    tightest = min(1 - (limits.agreement or 0), limits.max_accuracy_drop or 1, 0.01)
    return math.ceil(round(25 / max(tightest, 1e-6), 6))


def _needs_all_the_risk(loss: Loss) -> bool:
    """Whether there are so few examples that nothing could be proven with less."""
    return not is_proven(0, None, loss.count, loss.allowed, _FIRST_RISK)


def _miss(limit: Limit, loss: Loss, risk: float) -> Miss:
    value, allowed = (1 - loss.mean, 1 - loss.allowed) if limit == Limit.AGREEMENT else (loss.mean, loss.allowed)
    return Miss(limit, None if loss.mean == UNKNOWN else value, allowed, examples_needed=loss.examples_needed(risk))


def _losses(row: Row, limits: Limits) -> Iterator[tuple[Limit, Loss]]:
    if row.has_the_same_numbers:
        return
    if row.report.kind == "training" and not limits.are_on_answers:  # Nothing is shipped.
        return
    # Its answers are unknown. If nothing was rounded, that is no reason to prefer a slower row unless the user asks.
    if not row.checked and not limits.are_on_answers and (row.source or row.keeps_the_precision):
        return
    # An earlier release may have judged it on the examples that calibrated it.
    examples = 0 if row.get("backend.hold_out") is False else row.examples or 0
    if has_no_weights(row):  # The real weights may suffer quite otherwise.
        examples = 0
    # Equal next tokens prove nothing of a whole text. A transcript has always been judged as a whole.
    unfinished = row["agreement_unfinished"]
    if row.new_tokens and unfinished is None and row.task != "automatic-speech-recognition":
        examples = 0
    if limits.agreement:
        changed = UNKNOWN if row.agreement is None or not examples else 1 - row.agreement + (unfinished or 0)
        count = int(row["agreement_count"] or examples)
        yield Limit.AGREEMENT, Loss(changed, count, 1 - limits.agreement, row["agreement_spread"])
    if limits.max_accuracy_drop is not None:
        drop, spread = row["quality_drop"], row["quality_drop_spread"]
        ours, theirs = row["accuracy"], row["reference_accuracy"]
        if drop is None and ours is not None and theirs is not None:
            # Earlier releases stored no drop. Only an answer that changed can have become right or wrong.
            drop, spread = theirs - ours, math.sqrt(1 - (row.agreement or 0))
        count = int(row["quality_drop_count"] or examples)
        mean = UNKNOWN if drop is None or not examples else drop
        yield Limit.ACCURACY_DROP, Loss(mean, count, limits.max_accuracy_drop, spread)
