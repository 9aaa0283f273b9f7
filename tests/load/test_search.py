"""The search for the capacity, on a simulated machine."""

import numpy as np
import pytest

from runner.job.methods.load import LoadTrial, under_load
from runner.results.stats.traffic import arrival_times, times_of
from runner.schema.load import LoadOptions, ResponseLimits
from tests.support.load import load_run


class Rig:
    """One replica. Its calls take `slowdown` times as long once requests arrive at random, as after an idle core."""

    def __init__(self, seed=0, noise=0.0, slowdown=1.0, refuses_over=np.inf):
        self.now, self._chance, self._noise = 0.0, np.random.default_rng(seed), noise
        self._slowdown, self._refuses_over = slowdown, refuses_over

    def _calls(self, count):
        return 0.01 * (1 + self._noise * self._chance.standard_normal()) * np.ones(count)

    def open_loop(self, due_s, patience_s):
        due, calls, end = np.array(due_s), self._calls(len(due_s)) * self._slowdown, [0.0]
        for moment, seconds in zip(due, calls, strict=True):
            end.append(max(moment, end[-1]) + seconds)
        self.now += end[-1]
        refused = (len(due) / due[-1] > self._refuses_over) & (np.arange(len(due)) % 4 == 0)
        return load_run(due, np.where(refused, np.nan, end[1:]), calls, seconds=due[-1], errors=int(refused.sum()))

    def closed_loop(self, clients, seconds, requests, batch_size=None):
        end = np.cumsum(calls := self._calls(round(seconds / 0.01)))
        self.now += end[-1]
        return load_run(end - calls, end, calls, seconds=end[-1], concurrency=clients)


def search(rig, seed=0, **options):
    return under_load(LoadTrial(rig, LoadOptions(**{"max_p95_ms": 50} | options), False, seed, clock=lambda: rig.now))


def test_a_prediction_that_holds_is_confirmed_at_one_rate():
    found = search(Rig(), seed=1)
    assert found.capacity.value == pytest.approx(69, rel=0.02)
    assert found.confirmed
    assert len({run.rate for run in found.runs if run.rate}) == 1
    assert [run for run in found.runs if run.reported] == found.reported == found.runs[1:]


@pytest.mark.parametrize(("slowdown", "truth"), [(1.5, 36), (0.5, 168)])
def test_the_search_goes_on_where_real_arrivals_disagree(slowdown, truth):
    found = search(Rig(slowdown=slowdown))
    assert found.capacity.value == pytest.approx(truth, rel=0.05)
    assert found.confirmed


@pytest.mark.slow
def test_the_interval_holds_on_a_machine_whose_speed_varies():
    found = [search(Rig(seed, noise=0.06), 100 * seed).while_measured for seed in range(10)]
    assert sum(capacity.low <= 69 <= capacity.high for capacity in found) >= 9
    assert np.median([capacity.high / capacity.low for capacity in found]) < 1.4


def meets(rig, rate):
    return times_of([rig.open_loop(arrival_times("poisson", rate, 20_000, 1), 3)]).meet(ResponseLimits(50))


def test_the_low_end_holds_once_the_machine_is_a_fifth_slower_and_is_not_far_too_low():
    promised = search(Rig(), seed=1).capacity.low
    assert meets(Rig(slowdown=1.2), promised)
    assert not meets(Rig(), 1.5 * promised)


def test_a_restless_machine_gets_a_promise_that_holds_in_its_slow_runs():
    """With this seed, the search meets faster runs than usual."""
    assert meets(Rig(slowdown=1.3), search(Rig(3, noise=0.15), 300).capacity.low)


def test_a_fresh_server_must_keep_the_promise():
    class SlowerWhenFresh(Rig):
        def restart(self, limits):
            self._slowdown = 1.6

    found = search(SlowerWhenFresh(), seed=1)
    assert found.capacity.value == pytest.approx(69, rel=0.02)
    assert meets(Rig(slowdown=1.55), found.capacity.low)
    assert found.runs[-1].rate == found.capacity.low
    assert not found.runs[-1].reported


def test_a_server_that_refuses_requests_has_its_capacity_below_that():
    found = search(Rig(refuses_over=30), max_duration=200).capacity
    assert 20 < found.value <= 31
    assert found.low <= 30 <= found.high


def test_a_limit_that_one_request_misses_gives_zero_at_once():
    found = search(Rig(), max_p95_ms=9)
    assert found.capacity.high == 0
    assert len(found.runs) == 1


def test_without_a_limit_it_is_five_times_a_request_alone():
    assert search(Rig(), max_p95_ms=None).limits.response_ms == pytest.approx(50)


def test_a_capacity_that_time_did_not_allow_to_confirm_says_so():
    assert not search(Rig(slowdown=3), max_duration=1).confirmed
