"""How far two models' answers to the same examples differ."""

from collections.abc import Sequence

import numpy as np

from runner.models.checks.answers import Comparison, Tally
from runner.models.checks.cases import Cases
from runner.models.checks.quality import judge_outputs, make_judge
from runner.pipeline.records import Arrays
from runner.schema.answer_metrics import AGREEMENT
from runner.schema.examples import Decision, Grading

# The one output of a generation.
TOKENS = "tokens"
# The decisions that can be told from the outputs alone, without the examples.
_OF_WHOLE_OUTPUTS = (Decision.LABEL_SET, Decision.NEIGHBOURS, Decision.ORDER, Decision.SPAN)


def difference(
    ours: Sequence[Arrays],
    theirs: Sequence[Arrays],
    decisions: Sequence[tuple[str, int]],
    grading: Grading | None = None,
) -> Comparison:
    """Each holds one model's outputs, batch by batch. The `mismatch` says why they cannot be compared."""
    tally, equal_tokens = Tally(decisions), []
    for our_batch, their_batch in zip(ours, theirs, strict=False):
        if TOKENS in our_batch and our_batch[TOKENS].shape == their_batch[TOKENS].shape:
            equal_tokens.append((our_batch[TOKENS] == their_batch[TOKENS]).ravel())
        else:
            # Two models may name the same outputs differently, so those are paired by their order.
            expected = their_batch
            if len(our_batch) == len(their_batch):
                expected = dict(zip(our_batch, their_batch.values(), strict=True))
            tally.add(expected, list(our_batch.values()))
    if equal_tokens:
        return Comparison(agreement=float(np.concatenate(equal_tokens).mean()))
    found = tally.result(tolerance=np.inf) if ours and theirs else Comparison()
    if grading and grading.decision in _OF_WHOLE_OUTPUTS and not found.mismatch:
        judge = make_judge(grading, Cases())
        for our_batch, their_batch in zip(ours, theirs, strict=False):
            judge_outputs(judge, grading, their_batch, our_batch)
        found.agreement = judge.scores().get(AGREEMENT.name)
    return found
