import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.job.scenarios.inference import across_sizes
from runner.results.limits import Limits
from runner.results.verdicts.misses import misses_on_resources
from tests.support.reports import timed_row


@given(st.integers(0, 1000), st.integers(300, 3000))
def test_the_timed_batches_have_the_tail_of_the_whole_file(seed, count):
    chance = np.random.default_rng(seed)
    sizes = chance.permutation([500] * (count * 8 // 100) + [20] * (count * 92 // 100))
    timed = sizes[across_sizes(sizes.tolist(), 32)]
    assert np.percentile(np.tile(timed, 10), 95) == 500
    assert timed.mean() == pytest.approx(sizes.mean(), rel=0.15)


def test_a_small_file_is_timed_whole():
    assert sorted(across_sizes([3, 1, 2], 3)) == [0, 1, 2]


def test_limits_on_time_include_the_preprocessing_and_are_on_the_tail():
    tokens = {"ttft_p50_ms": 4.0, "ttft_alone_p95_ms": 9.0, "preprocess_p50_ms": 1.0, "preprocess_p95_ms": 3.0}
    row = timed_row("scenario=generation", ms=40, metrics=tokens)
    misses = misses_on_resources(row, Limits(max_p95_ms=52, max_ttft_ms=10))
    assert [miss.value for miss in misses] == [53, 12]
