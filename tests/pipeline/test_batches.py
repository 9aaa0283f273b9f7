"""How the pipeline forms its batches, on a runtime whose answer can be worked out."""

import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.pipeline.batcher import plan_batches
from runner.pipeline.pipeline import Pipeline
from runner.pipeline.records import InputError
from runner.pipeline.settings import DecoderSettings, ReaderSettings, RuntimeSettings, Settings


@given(st.lists(st.integers(1, 300), max_size=60), st.integers(1, 64), st.integers(1, 600), st.integers(1, 4))
def test_each_row_is_in_one_batch_and_a_batch_keeps_its_budget(lengths, batch_size, tokens, streams):
    rows = [{"input_ids": np.zeros((1, length))} for length in lengths]
    batches = plan_batches(rows, RuntimeSettings(batch_size=batch_size, batch_tokens=tokens, streams=streams))
    order = [number for batch in batches for number in batch]
    assert sorted(order) == list(range(len(rows)))
    assert [lengths[number] for number in order] == sorted(lengths, reverse=True)
    for batch in batches:
        assert len(batch) <= batch_size
        assert len(batch) == 1 or len(batch) * max(lengths[number] for number in batch) <= tokens


class Sums:
    """Says "yes" by the sum of a row, less `bias`. It refuses a 13."""

    def __init__(self, bias=0, together=1):
        self.bias, self.seen = bias, []
        self.callers, self._all_there = together, threading.Barrier(together, timeout=60)

    def run(self, inputs):
        self._all_there.wait()
        sums = inputs["input_ids"].sum(1)
        if 13 in sums:
            raise ValueError("unlucky")
        self.seen += sums.tolist()
        return [np.stack([np.zeros(len(sums)), sums - self.bias], 1)]


def answers(rows, runtime, exact=None, **running):
    settings = Settings(
        ReaderSettings(inputs=["input_ids"]),
        DecoderSettings("label", "softmax", ["no", "yes"]),
        runtime=RuntimeSettings(outputs=["logits"], batch_size=8, **running),
    )
    records = [{"arrays": {"input_ids": row}} if row else {} for row in rows]
    found = Pipeline(Path(), settings, runtime, exact).answers(records)
    return ["error" if isinstance(answer, InputError) else answer["label"] for answer in found]


@pytest.mark.parametrize("sorted_records", [0, 100])
def test_answers_keep_the_order_of_the_records_and_a_bad_one_fails_alone(sorted_records):
    rows = [[1], [-1, -1, -1], [13], [2, 2], None, [-5]] * 3
    found = answers(rows, Sums(), batch_tokens=4, sorted_records=sorted_records)
    assert found == ["yes", "no", "error", "yes", "error", "no"] * 3


def test_streams_run_at_once():
    assert answers([[1], [-1], [2], [-2]], Sums(together=2), streams=2) == ["yes", "no", "yes", "no"]


def test_only_near_ties_are_answered_again():
    exact = Sums()
    assert answers([[9], [1], [-9], [3]], Sums(bias=2), exact, redo_margin=1.5) == ["yes", "yes", "no", "yes"]
    assert sorted(exact.seen) == [1, 3]
