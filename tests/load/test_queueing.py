"""The simulated queue and the figures of requests, against what queueing theory says."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.results.stats.queueing import Engine, Replicas
from runner.results.stats.traffic import arrival_times, load_metrics, percentile
from runner.schema.load import ResponseLimits
from tests.support.load import load_run, ten_ms

DUE = st.lists(st.floats(0, 1), min_size=1, max_size=40).map(sorted).map(np.array)
SIZES = st.lists(st.floats(0.1, 5), min_size=1, max_size=8).map(np.array)


def test_ten_milliseconds_give_the_worked_examples():
    response_ms = ten_ms().at(50, "poisson").response * 1e3
    figures = (response_ms.mean(), percentile(response_ms, 0.95), percentile(response_ms, 0.99))
    assert figures == pytest.approx((15.0, 30.6, 43.4), rel=0.03)
    assert ten_ms().capacity(ResponseLimits(50), "poisson") == pytest.approx(69, rel=0.02)
    assert ten_ms().capacity(ResponseLimits(50), "constant") == pytest.approx(99)
    assert ten_ms().capacity(ResponseLimits(9), "poisson") == 0


@settings(max_examples=20)
@given(SIZES, st.floats(0.1, 0.6))
def test_the_mean_is_that_of_pollaczek_and_khinchine(sizes, busy):
    seconds = np.random.default_rng(0).choice(sizes, 100_000) * 0.01
    rate = busy / seconds.mean()
    expected = seconds.mean() + rate * (seconds**2).mean() / (2 * (1 - busy))
    assert replace(ten_ms(), sizes=seconds / 0.01).at(rate, "poisson").response.mean() == pytest.approx(expected, 0.06)


@given(DUE, SIZES)
def test_one_slot_is_the_same_queue_in_every_simulator(due, sizes):
    simple = replace(ten_ms(), sizes=sizes)
    start, seconds = simple._in_batches(due.tolist(), np.resize(sizes, len(due)).tolist())
    assert simple.answer(due).response == pytest.approx(start + seconds - due)
    assert Engine(sizes, math.nan, math.nan, simple.usual_s).answer(due).response == pytest.approx(
        start + seconds - due
    )


@given(DUE, st.integers(1, 4), st.integers(1, 4), st.floats(0, 0.1))
def test_no_request_is_answered_sooner_than_alone(due, count, batch_size, wait_s):
    service = replace(ten_ms(), usual_s=0.01 + np.arange(batch_size) / 1e3, count=count, max_wait_s=wait_s)
    assert service.answer(due).response.min() >= 0.01 - 1e-9


def test_a_batch_leaves_when_it_is_full_or_its_first_request_has_waited():
    service = Replicas(np.ones(1), math.nan, math.nan, np.array([0.01, 0.012]), 1, 0.1)
    assert service.answer(np.array([0, 0.03, 1])).response == pytest.approx([0.042, 0.012, 0.11])


@given(st.sampled_from(["poisson", "constant"]), st.floats(0.1, 1e4), st.integers(1, 200), st.integers(0, 99))
def test_arrivals_are_in_order_at_the_rate_and_repeat_with_their_seed(pattern, rate, count, seed):
    due = arrival_times(pattern, rate, count, seed).tolist()
    assert len(due) == count
    assert due == sorted(due)
    assert due == arrival_times(pattern, rate, count, seed).tolist()
    assert 0 <= due[0] <= due[-1] <= count / rate


def test_a_request_that_failed_misses_every_limit():
    due = np.arange(100) / 10
    run = load_run(due, np.where(np.arange(100) < 97, due + 0.02, np.nan), 0.01, seconds=10)
    found = load_metrics([run], ResponseLimits(50), sees_the_queue=True)
    assert (found["response_p95_ms"], found["queue_p95_ms"]) == pytest.approx((20, 10))
    assert found["response_p99_ms"] is None
    assert found["failed_requests"] == 3
    assert found["ttft_p95_ms"] is None
    assert (found["offered_requests_s"], found["goodput_requests_s"]) == pytest.approx((10, 9.7))
    assert load_metrics([run], ResponseLimits(15), sees_the_queue=False)["goodput_requests_s"] == 0


def test_the_first_token_counts_from_the_due_time():
    run = replace(load_run(np.zeros(1), np.ones(1), 0.5, seconds=1), first_token_s=[0.6], new_tokens=[5])
    found = load_metrics([run], ResponseLimits(2000, ttft_ms=500), sees_the_queue=True)
    assert (found["ttft_p95_ms"], found["tpot_p95_ms"], found["goodput_requests_s"]) == pytest.approx((600, 100, 0))
