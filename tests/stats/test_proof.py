import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.results.stats.proof import examples_needed, lower_bound, upper_bound


@pytest.mark.parametrize(("count", "most"), [(298, -1), (299, 0), (500, 1), (1000, 4), (2000, 12)])
def test_the_most_changed_answers_that_prove_99_percent(count, most):
    proving = [changed for changed in range(20) if upper_bound(changed / count, None, count, 0.05) <= 0.01]
    assert proving == list(range(most + 1))


LOSSES = {
    "right or wrong": (lambda chance, size: chance.random(size) < 0.01, 0.01),
    "one neighbour of ten": (lambda chance, size: chance.binomial(10, 0.01, size) / 10, 0.01),
    "small, with rare ruin": (lambda chance, size: np.where(chance.random(size) < 0.005, 1, 0.005), 0.009975),
    "paired accuracy": (lambda chance, size: chance.choice([1, -1, 0], size, p=[0.03, 0.02, 0.95]), 0.01),
}


@pytest.mark.parametrize("count", [100, 400, 1000])
@pytest.mark.parametrize("name", LOSSES)
def test_the_bounds_hold_the_true_mean(name, count):
    draw, truth = LOSSES[name]
    samples = draw(np.random.default_rng(0), (2000, count)).astype(float)
    figures = list(zip(samples.mean(1), samples.std(1), strict=True))
    assert np.mean([upper_bound(mean, spread, count, 0.05) < truth for mean, spread in figures]) <= 0.05
    assert np.mean([lower_bound(mean, spread, count, 0.05) > truth for mean, spread in figures]) <= 0.05


@given(st.floats(0, 0.009), st.none() | st.floats(0, 0.2))
def test_the_examples_needed_are_the_fewest_that_prove_it(mean, spread):
    needed = examples_needed(mean, spread, 0.01, 0.05)
    assert upper_bound(mean, spread, needed, 0.05) <= 0.01 + 1e-7 < upper_bound(mean, spread, needed - 1, 0.05)


def test_no_number_of_examples_proves_a_limit_that_is_missed():
    assert examples_needed(0.011, None, 0.01, 0.05) is None
    assert examples_needed(0, None, 0, 0.05) is None
