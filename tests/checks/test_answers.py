import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from runner.models.checks.answers import compare

VALUES = arrays(np.float32, (3, 4), elements=st.floats(-1e4, 1e4, width=32))


def test_the_worst_output_decides():
    reference = {"big": np.array([300.0, 400.0]), "small": np.array([3.0, 4.0])}
    result = compare(reference, [np.array([301.0, 400.0]), np.array([3.0, 4.5])], 0.05)
    assert result.max_abs_error == 1
    assert result.relative_error == pytest.approx(0.1)
    assert "small" in result.mismatch


def test_agreement_is_the_share_of_equal_decisions():
    reference = {"logits": np.array([[1.0, 0], [0, 1], [1, 0], [1, 0]])}
    assert compare(reference, [np.array([[1.0, 0], [1, 0], [1, 0], [1, 0]])], 9, [("logits", -1)]).agreement == 0.75


@pytest.mark.parametrize(
    ("answers", "words"),
    [([[1.0]], "shape"), ([[1.0, np.nan]], "NaN"), ([[1.0, np.inf]], "infinity"), ([[1.0, 2.0], [1.0]], "2 outputs")],
)
def test_some_differences_fail_any_tolerance(answers, words):
    assert words in compare({"y": np.array([1.0, 2.0])}, [np.array(answer) for answer in answers], 1e9).mismatch


def test_what_is_not_finite_in_both_is_no_difference():
    both = np.array([1.0, np.nan, -np.inf])
    result = compare({"y": both}, [both], 0)
    assert result.mismatch is None
    assert result.relative_error == 0


@given(VALUES.filter(np.any), st.floats(0, 1))
def test_scaling_by_a_share_gives_that_relative_error(values, share):
    result = compare({"y": values}, [values.astype(np.float64) * (1 + share)], 0.5)
    assert result.relative_error == pytest.approx(share, abs=1e-9)
    assert (result.mismatch is None) == (result.relative_error <= 0.5)
