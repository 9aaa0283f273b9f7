"""Judging an engine that gives no logits."""

import numpy as np
import pytest
import tokenizers
import transformers
from hypothesis import given
from hypothesis import strategies as st

from runner.models.checks.continuations import Continuation, Piece, judge_continuations
from runner.models.checks.predictions import Prediction, PredictionTally

WORDS = ["a", "b", "c", "d", "<think>"]


@given(st.integers(0, 1000), st.floats(-100, 100), st.floats(0, 3))
def test_the_error_is_that_of_the_log_probabilities_over_the_spread_whatever_the_logits_offset(seed, offset, wrong):
    logits = np.random.default_rng(seed).normal(size=50)
    true = logits - np.log(np.exp(logits).sum())
    tally = PredictionTally()
    tally.add(logits + offset, Prediction(int(logits.argmax()), {token: true[token] - wrong for token in range(5)}))
    result = tally.result(0.1)
    assert result.relative_error == pytest.approx(wrong / logits.std(), abs=1e-9)
    assert result.agreement == 1
    assert (result.mismatch is None) == (result.relative_error <= 0.1)


@pytest.mark.parametrize(("gap", "passes"), [(0.01, True), (3, False)])
def test_another_token_passes_only_where_the_reference_has_a_near_tie(gap, passes):
    tally = PredictionTally()
    tally.add(np.array([5, 5 - gap, 0, -5]), Prediction(1, {}))
    assert (tally.result(0.1).mismatch is None) == passes
    assert tally.result(0.1).agreement == 0


def test_an_engine_that_tells_nothing_does_not_pass():
    assert "no token" in PredictionTally().result(1).mismatch


@pytest.mark.parametrize(
    ("texts", "counted", "passes"),
    [(["b", "c", "d"], 4, True), (["bc", "d"], 4, True), (["b", "c", "d"], 3, False), (["b", "d", "a"], 4, False)],
)
def test_a_token_that_the_server_counts_but_hides_is_put_back(texts, counted, passes):
    fast = tokenizers.Tokenizer(tokenizers.models.BPE({word: number for number, word in enumerate(WORDS)}, []))
    fast.decoder = tokenizers.decoders.Fuse()
    fast.add_tokens(["<think>"])
    # The reference says: a <think> b c d a
    following = 9 * np.eye(5)[[4, 2, 3, 0, 1]]
    said = Continuation([0], list(map(Piece, texts)), 1, counted)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=fast)
    result = judge_continuations([said], tokenizer, lambda tokens, count: following[tokens[-count:]], 0.1)
    assert (result.mismatch is None) == passes
