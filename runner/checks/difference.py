"""How far two models' answers to the same examples differ."""

from collections.abc import Sequence

import numpy as np

from runner.checks.answers import Comparison, Tally
from runner.checks.quality import Arrays

# The one output of a generation.
TOKENS = "tokens"


def difference(ours: Sequence[Arrays], theirs: Sequence[Arrays], decisions: Sequence[tuple[str, int]]) -> Comparison:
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
    return tally.result(tolerance=np.inf) if ours and theirs else Comparison()
