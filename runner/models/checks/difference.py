"""How far two models' answers to the same examples differ."""

from collections.abc import Sequence

import numpy as np

from runner.models.checks.answers import Comparison, Tally
from runner.models.checks.cases import Cases
from runner.models.checks.quality import judge_outputs, make_judge
from runner.pipeline.records import Arrays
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
    for own, other in zip(ours, theirs, strict=False):
        if TOKENS in own and own[TOKENS].shape == other[TOKENS].shape:
            equal_tokens.append((own[TOKENS] == other[TOKENS]).ravel())
        else:
            tally.add(
                dict(zip(own, other.values(), strict=True)) if len(own) == len(other) else other, list(own.values())
            )
    if equal_tokens:
        return Comparison(agreement=float(np.concatenate(equal_tokens).mean()))
    found = tally.result(tolerance=np.inf) if ours and theirs else Comparison()
    if grading and grading.decision in _OF_WHOLE_OUTPUTS and not found.mismatch:
        judge = make_judge(grading, Cases())
        for own, other in zip(ours, theirs, strict=False):
            judge_outputs(judge, grading, other, own)
        found.agreement = judge.scores().get("agreement")
    return found
