import numpy as np
import pytest

from runner.job import timing_warnings
from runner.results.stats.estimate import Estimate
from runner.results.stats.samples import Round


def kinds(found):
    return [caution.kind for caution in found]


@pytest.mark.parametrize(("samples", "named"), [(63, "p90, p95, p99"), (64, "p95, p99"), (130, None)])
def test_percentiles_from_too_few_calls_are_named(samples, named):
    found = list(
        timing_warnings.few_samples({"samples": samples, **{f"latency_p{q}_ms": 1.0 for q in (50, 90, 95, 99)}})
    )
    assert [caution.message for caution in found] == ([f"Too few calls for {named}."] if named else [])


@pytest.mark.parametrize(
    ("trend", "expected"),
    [(np.ones(200), []), (np.linspace(1, 1.5, 200), ["drift"]), (1 + np.exp(-np.arange(200) / 30), ["warm_up"])],
    ids=["steady", "rising", "cold"],
)
def test_drift_and_a_short_warm_up_are_told_apart(trend, expected):
    seconds = trend * np.random.default_rng(0).lognormal(0, 0.05, 200)
    assert kinds(timing_warnings.unsteady([Round(list(part)) for part in np.split(seconds, 10)])) == expected


@pytest.mark.parametrize(
    ("speedup", "reach", "target", "warned"),
    [
        (2, 0.01, 0.02, False),
        (2, 0.05, 0.02, False),
        (2, 0.2, 0.02, True),
        (1, 0.05, 0.02, True),
        (2, 0.05, 0.01, True),
    ],
)
def test_a_wide_interval_is_a_warning_unless_the_default_target_gave_a_clear_result(speedup, reach, target, warned):
    found = timing_warnings.wide_interval(Estimate(speedup, speedup * (1 - reach), speedup * (1 + reach)), target)
    assert kinds(found) == ["wide_interval"] * warned


def test_steal_and_heat_are_warnings():
    assert kinds(timing_warnings.slowed_machine({"steal": 0.2, "throttled": 0, "thermal_events": 3})) == [
        "steal",
        "throttled",
    ]
    assert kinds(timing_warnings.slowed_machine({"steal": 0.01, "throttled": 0, "thermal_events": 0})) == []
