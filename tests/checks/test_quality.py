import math

import numpy as np
import pytest

from runner.checks import quality
from runner.checks.answers import default_tolerance
from runner.checks.quality import Grader


def graded(batches, *, predicts=False):
    writer, grader = (Grader([("logits", -1)], predicts_next_token=predicts) for _ in range(2))
    for expected, given, inputs, truth in batches:
        truth = {name: np.array(values) for name, values in truth.items()}
        grader.grade(
            writer.reference({"logits": np.array(expected, float)}, inputs, truth),
            {"logits": np.array(given, float)},
            inputs,
        )
    return grader.result(10)


def test_all_examples_count_also_those_whose_outputs_were_not_kept(monkeypatch):
    monkeypatch.setattr(quality, "_WHOLE_BYTES", 1)
    first, second = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    result = graded(
        [
            (first, first, {}, {"counted": [True, True], "labels": [0, 1]}),
            (first, second, {}, {"counted": [True, True], "labels": [0, -1]}),
            (first, first, {}, {"counted": [True, False], "labels": [1, 1]}),
        ]
    )
    assert (result.relative_error, result.agreement) == (0, 3 / 5)
    assert result.scores == {"accuracy": 2 / 4, "reference_accuracy": 3 / 4}


def test_perplexity_leaves_out_padding_and_each_first_token():
    inputs = {"input_ids": np.array([[3, 0, 1, 2]]), "attention_mask": np.array([[1, 1, 1, 0]])}
    even = np.zeros((1, 4, 4))
    sure = np.log([[[0.5, 0.2, 0.2, 0.1], [0.25, 0.125, 0.5, 0.125], [0.25] * 4, [math.nan] * 4]])
    result = graded([(even, sure, inputs, {"counted": [True]})], predicts=True)
    assert result.scores == pytest.approx({"perplexity": 4, "reference_perplexity": 4})
    assert result.mismatch is None


def test_the_tolerance_is_that_of_the_coarsest_thing_that_ran():
    plain = {"dtype": "float32", "kv_cache": "off"}
    looser = [{"autocast": "float16"}, {"kv_cache": "bfloat16"}, {"quantization": "int8"}, {"quantization": "int4"}]
    tolerances = [default_tolerance(plain | more) for more in ({}, *looser)]
    assert tolerances[0] == 1e-3
    assert tolerances == sorted(set(tolerances))
