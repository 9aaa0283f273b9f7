"""Speeds from turns, on a simulated machine that drifts and has bursts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.results.stats.relative_speeds import RelativeSpeeds, TimedRound
from runner.results.stats.samples import Round


def rounds(chance, turns, speeds, batch_size=1, costs=(1.0,), noise=0.06, sitting="a"):
    """Each turn lists its candidates. A round has four calls, and goes on where that candidate's last one ended."""
    found, calls = [], dict.fromkeys(speeds, 0)
    process = {name: np.exp(0.016 * chance.standard_normal()) for name in speeds}
    for number, names in enumerate(turns):
        drift = np.exp(0.15 * chance.standard_normal())
        for name in names:
            batches = [(calls[name] + step) % len(costs) for step in range(4)]
            calls[name] += 4
            slow = (
                drift * process[name] * np.exp(noise * chance.standard_normal()) * (2 if chance.random() < 0.03 else 1)
            )
            seconds = [batch_size * costs[batch] * slow / speeds[name] for batch in batches]
            found.append(TimedRound(name, f"{sitting}:{number}", batch_size, Round(seconds, batches=batches)))
    return found


@pytest.mark.parametrize("turns", [2, 16])
def test_the_interval_holds_the_true_ratio(turns):
    found = [
        RelativeSpeeds(rounds(np.random.default_rng(seed), ["ab"] * turns, {"a": 120, "b": 100})).ratio("a", "b")
        for seed in range(200)
    ]
    assert np.mean([own.low <= 1.2 <= own.high for own in found]) >= (0.88 if turns == 2 else 0.93)
    assert np.median([own.error for own in found]) < (0.25 if turns == 2 else 0.1)


def test_two_that_never_met_are_compared_through_a_third_and_less_surely():
    found = RelativeSpeeds(rounds(np.random.default_rng(0), ["ab"] * 12 + ["bc"] * 12, {"a": 100, "b": 200, "c": 400}))
    assert found.ratio("c", "a").value == pytest.approx(4, rel=0.1)
    assert found.ratio("c", "a").margin > found.ratio("b", "a").margin


def test_rounds_from_two_runs_of_the_command_allow_for_the_machines_drift():
    chance = np.random.default_rng(0)
    apart = rounds(chance, "a" * 30, {"a": 100}) + rounds(chance, "b" * 30, {"b": 100}, sitting="later")
    assert RelativeSpeeds(apart).ratio("a", "b").error > 0.4


def test_a_candidate_that_met_only_long_texts_is_not_taken_for_slow():
    chance, costs = np.random.default_rng(1), [1.6] * 8 + [0.8] * 24
    found = RelativeSpeeds(rounds(chance, ["ab"] * 2 + ["a"] * 14, {"a": 100, "b": 100}, 8, costs, noise=0.01))
    assert found.ratio("b", "a").value == pytest.approx(1, abs=0.12)  # Its rounds took twice as long.
    assert found.speed("a") == pytest.approx(100, rel=0.2)


@settings(max_examples=25)
@given(st.lists(st.sets(st.sampled_from("abc"), min_size=1).map(sorted), max_size=8), st.floats(1e-3, 1e5))
def test_a_ratio_is_the_inverse_of_its_reverse_at_any_speed(turns, scale):
    found = RelativeSpeeds(rounds(np.random.default_rng(0), ["ab", *turns], {"a": scale, "b": 2 * scale, "c": scale}))
    there, back = found.ratio("a", "b"), found.ratio("b", "a")
    assert there.low * back.high == pytest.approx(1)
    assert 0.2 < there.value < 1.3
