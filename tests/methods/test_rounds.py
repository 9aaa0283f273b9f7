"""The real schedule and stopping rule, on a simulated machine."""

import math
import random
from dataclasses import dataclass

import pytest

from runner.machine.clock import time_calls
from runner.methods import alone, in_turns
from runner.methods.base import Trial
from runner.schema.groups import ScenarioOptions
from runner.stats.samples import Round, all_seconds
from runner.stats.speedup import MIN_PAIRS, estimate_speedup


@dataclass
class Noise:
    call: float = 0.0  # Of each call.
    wander: float = 0.0  # Of the machine's speed, which forgets itself in about a second.
    own_wander: float = 0.0  # The same, for each side alone.
    drift: float = 0.0  # A second.
    process: float = 0.0  # Fixed for each process's life.
    bursts: float = 0.0  # The share of time in which everything takes twice as long.


class Wander:
    def __init__(self, chance, spread):
        self.chance, self.spread, self.at, self.value = chance, spread, 0.0, chance.gauss(0, spread)

    def __call__(self, now):
        memory, self.at = math.exp(self.at - now), now
        self.value = self.value * memory + self.chance.gauss(0, self.spread * math.sqrt(1 - memory**2))
        return self.value


class Machine:
    def __init__(self, noise, seed):
        self.noise, self.chance, self.now, self.order = noise, random.Random(seed), 0.0, []
        self.wander = Wander(self.chance, noise.wander)
        self.burst, self.burst_ends = False, 0.0

    def slowness(self):
        if self.now >= self.burst_ends:
            self.burst, self.burst_ends = (
                self.chance.random() < self.noise.bursts,
                self.now + self.chance.expovariate(2),
            )
        return self.wander(self.now) + self.noise.drift * self.now + math.log(2) * self.burst


class Side:
    def __init__(self, machine, call_s, restart_s):
        self.machine, self.call_s, self.start_s = machine, call_s, restart_s
        self.wander = Wander(machine.chance, machine.noise.own_wander)
        self.luck = machine.chance.gauss(0, machine.noise.process)

    def call(self):
        machine = self.machine
        own = self.luck + self.wander(machine.now) + machine.chance.gauss(0, machine.noise.call)
        machine.now += self.call_s * math.exp(machine.slowness() + own)

    def run_round(self, plan):
        self.machine.order.append(self)
        return Round(time_calls(lambda: self.call, lambda start: None, plan, lambda: self.machine.now))

    def restart(self):
        self.machine.now += self.start_s
        self.luck = self.machine.chance.gauss(0, self.machine.noise.process)


def simulate(noise=None, seed=0, call_s=0.02, restart_s=1.0, **options):
    machine = Machine(noise or Noise(), seed)
    job, baseline = Side(machine, call_s, restart_s / 2), Side(machine, call_s * 1.5, restart_s / 2)
    timing = in_turns(Trial(job, baseline, 1, ScenarioOptions(**options), clock=lambda: machine.now))
    machine.advised_s = timing.advised_duration_s
    return machine, job, timing.samples


@pytest.mark.parametrize(
    ("noise", "restart_s"),
    [
        pytest.param(Noise(call=0.05, wander=0.05, drift=0.01, process=0.01), 1, id="quiet: stops early"),
        pytest.param(Noise(call=0.05, wander=0.05, drift=0.01, process=0.025), 1, id="processes differ"),
        pytest.param(Noise(call=0.1, wander=0.2, own_wander=0.04, drift=-0.02, process=0.02), 1, id="noisy"),
        pytest.param(Noise(call=0.1, wander=0.1, process=0.01, bursts=0.3), 1, id="bursts"),
        pytest.param(Noise(call=0.05, wander=0.1, own_wander=0.02, drift=0.02), 30, id="one pair"),
    ],
)
@pytest.mark.slow
def test_the_interval_covers_the_true_ratio_about_95_times_in_100(noise, restart_s):
    intervals = [estimate_speedup(simulate(noise, seed, restart_s=restart_s)[2]) for seed in range(400)]
    coverage = sum(interval.low <= 1.5 <= interval.high for interval in intervals) / len(intervals)
    print(f"coverage: {coverage:.1%}")
    assert 0.9 <= coverage <= 0.99


def test_the_sides_take_turns_in_alternating_order():
    machine, job, _ = simulate()
    assert [side is job for side in machine.order[:8]] == [True, False, False, True] * 2


def test_a_quiet_job_stops_once_its_minimums_and_its_target_are_met():
    machine, _, samples = simulate(Noise(call=0.01))
    assert sum(all_seconds(samples.job)) >= 3
    assert machine.now < 16
    assert estimate_speedup(samples).error <= 0.02


def test_a_noisy_job_stops_at_max_duration():
    assert 19 <= simulate(Noise(call=0.5, own_wander=0.3))[0].now <= 21.5


def test_iterations_and_duration_outlast_max_duration():
    assert len(all_seconds(simulate(iterations=900, duration=0, max_duration=0)[2].job)) >= 900
    assert sum(all_seconds(simulate(duration=5, max_duration=1)[2].job)) >= 5


def test_slow_calls_get_one_a_round_and_still_an_interval():
    samples = simulate(call_s=30, iterations=1)[2]
    assert [len(item.seconds) for item in samples.job] == [1] * 4


def test_rounds_are_spread_over_pairs_only_where_restarting_is_cheap():
    assert simulate(restart_s=1)[2].job[-1].pair >= 3
    assert simulate(restart_s=5)[2].job[-1].pair == 0


@pytest.mark.parametrize(("call_s", "restart_s"), [(0.02, 5), (0.6, 8), (5, 1)])
def test_the_advised_max_duration_leaves_room_for_enough_pairs(call_s, restart_s):
    machine, _, samples = simulate(call_s=call_s, restart_s=restart_s)
    assert samples.job[-1].pair == 0
    again = simulate(call_s=call_s, restart_s=1.3 * restart_s, max_duration=machine.advised_s)[2]
    assert again.job[-1].pair + 1 >= MIN_PAIRS


@pytest.mark.parametrize(("iterations", "duration", "calls"), [(10, 0, 10), (10, 1, 64), (100, 1, 100)])
def test_a_job_alone_does_what_is_asked_and_no_more(iterations, duration, calls):
    schedule = ScenarioOptions(iterations=iterations, duration=duration)
    timing = alone(Trial(Side(Machine(Noise(), 0), 1 / 64, 0), None, 1, schedule))
    assert len(all_seconds(timing.samples.job)) == calls
