import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.results.stats.estimate import Estimate
from runner.results.stats.samples import Round, Samples
from runner.results.stats.speedup import estimate_speedup, noise_interval

TURNS = st.lists(st.tuples(st.floats(1e-5, 10), st.floats(1e-5, 10)), min_size=4, max_size=40)


def paired(turns, per_pair=1000):
    job, baseline = ([Round([turn[side]], index // per_pair) for index, turn in enumerate(turns)] for side in (0, 1))
    return Samples(job, baseline)


def test_the_speedup_is_the_baselines_latency_over_the_jobs():
    speedup = noise_interval(paired([(0.01 * slow, 0.03 * slow) for slow in range(1, 9)]))
    assert (speedup.low, speedup.value, speedup.high) == pytest.approx((3, 3, 3))


def test_without_trimming_the_interval_is_students():
    speedup = noise_interval(paired([(1, np.exp(x)) for x in (0.0, 0.1, 0.2, 0.3)]))
    assert np.log(speedup.high / speedup.value) == pytest.approx(
        3.1824 * np.std([0, 0.1, 0.2, 0.3], ddof=1) / 2, rel=1e-4
    )


def test_a_few_ruined_rounds_do_not_move_it():
    assert estimate_speedup(paired([(1, 2)] * 18 + [(30, 2)] * 2)).value == pytest.approx(2)


def test_processes_that_disagree_widen_the_interval_however_many_rounds_agree():
    turns = [(1, ratio) for ratio in (0.97, 1.0, 1.01, 1.04) for _ in range(200)]
    assert estimate_speedup(paired(turns, per_pair=200)).error > 0.03


@given(TURNS, st.integers(1, 10))
def test_swapping_the_sides_inverts_the_interval(turns, per_pair):
    forward, back = (
        estimate_speedup(paired(turns, per_pair)),
        estimate_speedup(paired([turn[::-1] for turn in turns], per_pair)),
    )
    assert (forward.low, forward.value) == pytest.approx((1 / back.high, 1 / back.value))
    ratios = [baseline / job for job, baseline in turns]
    assert min(ratios) * (1 - 1e-9) <= forward.value <= max(ratios) * (1 + 1e-9)


def test_faster_and_slower_need_an_interval_that_excludes_one():
    assert [Estimate(low, low, high).direction for low, high in ((1.01, 1.2), (0.99, 1.2), (0.8, 0.99), (1, 1))] == [
        "faster",
        None,
        "slower",
        None,
    ]


@pytest.mark.parametrize(("pairs", "margin"), [(1, 0.075), (2, 0.032), (3, 0.036), (4, 0.023), (8, 0.016)])
def test_turns_that_all_agree_still_allow_for_other_processes_and_the_order_of_loading(pairs, margin):
    assert estimate_speedup(paired([(1, 2)] * 24, 24 // pairs)).margin == pytest.approx(margin, abs=0.001)
