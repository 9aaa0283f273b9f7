"""How far two models' answers to the same examples differ."""

from collections.abc import Sequence

import numpy as np

from runner.models.checks.answers import Comparison, Tally
from runner.models.checks.cases import Cases
from runner.models.checks.quality import judge_outputs, make_judge
from runner.pipeline.records import Arrays
from runner.schema.answer_metrics import AGREEMENT, BASELINE_DROP_SPREAD, BASELINE_EXAMPLES, BASELINE_QUALITY, LIMITED
from runner.schema.examples import Decision, Grading

# The one output of a generation.
TOKENS = "tokens"
# The decisions that can be told from the outputs alone, without the examples.
_OF_WHOLE_OUTPUTS = (Decision.LABEL_SET, Decision.NEIGHBOURS, Decision.ORDER, Decision.SPAN)


def difference(
    ours: Sequence[Arrays],
    theirs: Sequence[Arrays],
    decisions: Sequence[tuple[str, int]],
    batch_size: int,
    grading: Grading | None = None,
    their_grading: Grading | None = None,
) -> Comparison:
    """Each holds one model's outputs, batch by batch. The `mismatch` says why they cannot be compared."""
    tally, equal_tokens, examples = Tally(decisions), [], 0
    judge = make_judge(grading, Cases()) if grading and grading.decision in _OF_WHOLE_OUTPUTS else None
    for our_batch, their_batch in zip(ours, theirs, strict=False):
        # An output for each token comes without its padding, and so has more rows than there are examples.
        examples += min(batch_size, *(len(np.atleast_1d(array)) for array in our_batch.values()))
        if TOKENS in our_batch and our_batch[TOKENS].shape == their_batch[TOKENS].shape:
            equal_tokens.append((our_batch[TOKENS] == their_batch[TOKENS]).ravel())
            continue
        expected = _in_our_order(their_batch, grading, their_grading)
        # Two models may name the same outputs differently, so those are paired by their order.
        if len(our_batch) == len(expected):
            expected = dict(zip(our_batch, expected.values(), strict=True))
        tally.add(expected, list(our_batch.values()))
        if judge and grading and not tally.failed:
            judge_outputs(judge, grading, expected, our_batch)
    if equal_tokens and not tally.failed:
        found = Comparison(agreement=float(np.concatenate(equal_tokens).mean()))
    else:
        found = tally.result(tolerance=np.inf) if examples else Comparison()
        if judge and not found.mismatch:
            found.agreement = judge.scores().get(AGREEMENT.name)
    found.scores[BASELINE_EXAMPLES.name] = examples
    return found


def text_difference(ours: Comparison, theirs: Comparison) -> Comparison | None:
    """None unless both models have written a text for each example."""
    if not ours.texts or len(ours.texts) != len(theirs.texts):
        return None
    equal = [one.strip() == other.strip() for one, other in zip(ours.texts, theirs.texts, strict=True)]
    return Comparison(agreement=sum(equal) / len(equal), scores={BASELINE_EXAMPLES.name: len(equal)})


def paired_quality(ours: Comparison, theirs: Comparison) -> dict[str, float]:
    """The metrics that prove a limit on the task's figure. Empty unless both were graded on the same labels."""
    if ours.deviations and len(ours.deviations) == len(theirs.deviations):
        for figure in LIMITED:
            if figure.name in ours.scores and figure.name in theirs.scores:
                spread = float(np.subtract(theirs.deviations, ours.deviations).std())
                return {BASELINE_QUALITY.name: theirs.scores[figure.name], BASELINE_DROP_SPREAD.name: spread}
    return {}


def _in_our_order(theirs: Arrays, grading: Grading | None, their_grading: Grading | None) -> Arrays:
    """A model that was trained again may have the same labels in another order. An answer is a label, not an index."""
    labels = grading.decoder.labels if grading else []
    their_labels = their_grading.decoder.labels if their_grading else []
    if labels == their_labels or (logits := theirs.get("logits")) is None:
        return theirs
    axis = 1 if logits.ndim == 4 else -1  # An image's classes come first.
    if set(labels) != set(their_labels) or not len(set(labels)) == len(their_labels) == logits.shape[axis]:
        return theirs
    return {**theirs, "logits": logits.take([their_labels.index(label) for label in labels], axis)}
