import pytest

from runner.machine.clock import ROUND_S, RoundPlan, time_calls
from runner.results.stats.latency import latency_metrics
from runner.results.stats.samples import Round, Samples


class FakeClock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now

    def call_of(self, seconds):
        def call():
            self.now += seconds

        return call


@pytest.mark.parametrize(
    ("call_s", "plan", "calls"),
    [
        (1 / 128, RoundPlan(5, 0), 5),
        (1 / 128, RoundPlan(1, 1 / 16), 8),
        (1 / 128, RoundPlan(1000, 0), int(ROUND_S * 128) + 1),
        (2.0, RoundPlan(5, 10), 1),
    ],
)
def test_a_round_times_each_call_exactly_and_ends_on_plan(call_s, plan, calls):
    clock = FakeClock()
    assert time_calls(lambda: clock.call_of(call_s), lambda start: None, plan, clock) == [call_s] * calls


def test_percentiles_interpolate_and_throughput_is_items_over_timed_seconds():
    metrics = latency_metrics(Samples([Round([0.01, 0.02]), Round([0.03, 0.04])]), batch_size=5)
    expected = {"p50": 25, "p90": 37, "p95": 38.5, "p99": 39.7, "mean": 25}
    assert {key: metrics[f"latency_{key}_ms"] for key in expected} == pytest.approx(expected)
    assert metrics["samples"] == 4
    assert metrics["throughput_samples_s"] == pytest.approx(200)
