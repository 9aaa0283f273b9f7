"""The real schedule and stopping rule, on a simulated machine."""

import math
import random
import statistics
from collections import Counter
from dataclasses import dataclass

import pytest

from runner.job.methods import alone, in_turns
from runner.job.methods.base import Trial
from runner.machine.clock import time_calls
from runner.results.stats.disturbance import has_disturbed_rounds
from runner.results.stats.estimate import gate
from runner.results.stats.samples import Round, all_seconds
from runner.results.stats.speedup import estimate_speedup
from runner.schema.groups import ScenarioOptions


@dataclass
class Noise:
    call: float = 0.0  # Of each call.
    wander: float = 0.0  # Of the machine's speed, which forgets itself in about a second.
    own_wander: float = 0.0  # The same, for each side alone.
    drift: float = 0.0  # A second.
    process: float = 0.0  # Fixed for each process's life.
    bursts: float = 0.0  # The share of time in which everything takes twice as long.
    first: float = 0.0  # How much slower the process is that loads first.
    visible: bool = False  # Whether the kernel counts a burst as waiting for a core.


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
        self.burst, self.burst_ends, self.loaded, self.loads = False, 0.0, 0, []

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
        self.last_call_s = call_s
        self.wander = Wander(machine.chance, machine.noise.own_wander)
        self.load()

    def load(self):
        machine = self.machine
        self.luck = machine.chance.gauss(0, machine.noise.process) + machine.noise.first * (not machine.loaded)
        machine.loaded += 1
        machine.loads.append(self)

    def call(self):
        machine = self.machine
        own = self.luck + self.wander(machine.now) + machine.chance.gauss(0, machine.noise.call)
        machine.now += self.call_s * math.exp(machine.slowness() + own)
        self.waits.append(0.5 * machine.burst * machine.noise.visible)

    def run_round(self, plan):
        self.machine.order.append(self)
        self.waits = []
        seconds = time_calls(lambda: self.call, lambda start: None, plan, lambda: self.machine.now)
        return Round(seconds, wait_share=sum(self.waits) / len(self.waits))

    def stop(self):
        self.machine.loaded -= 1

    def restart(self):
        self.machine.now += self.start_s
        self.load()


def simulate(noise=None, seed=0, call_s=0.02, restart_s=1.0, speedup=1.5, fail_over=None, **options):
    machine = Machine(noise or Noise(), seed)
    job, baseline = Side(machine, call_s, restart_s / 2), Side(machine, call_s * speedup, restart_s / 2)
    trial = Trial(job, baseline, 1, ScenarioOptions(**options), fail_over=fail_over, clock=lambda: machine.now)
    return machine, job, in_turns(trial)


@pytest.mark.parametrize(
    ("noise", "restart_s"),
    [
        pytest.param(Noise(call=0.05, wander=0.05, drift=0.01, process=0.01), 1, id="quiet: stops early"),
        pytest.param(Noise(call=0.05, wander=0.05, drift=0.01, process=0.025), 1, id="processes differ"),
        pytest.param(Noise(call=0.1, wander=0.2, own_wander=0.04, drift=-0.02, process=0.02), 1, id="noisy"),
        pytest.param(Noise(call=0.1, wander=0.1, process=0.01, bursts=0.3), 1, id="bursts"),
        pytest.param(Noise(call=0.05, wander=0.1, process=0.016, first=0.03), 1, id="the first to load is slower"),
        pytest.param(Noise(call=0.05, wander=0.1, process=0.016, first=0.03), 5, id="two pairs"),
        pytest.param(Noise(call=0.05, wander=0.1, own_wander=0.02, process=0.016, first=0.03), 30, id="one pair"),
    ],
)
@pytest.mark.slow
def test_the_interval_covers_the_true_ratio_at_least_92_times_in_100(noise, restart_s):
    intervals = [estimate_speedup(simulate(noise, seed, restart_s=restart_s)[2]) for seed in range(400)]
    coverage = sum(interval.low <= 1.5 <= interval.high for interval in intervals) / len(intervals)
    print(f"coverage: {coverage:.1%}")
    assert coverage >= 0.92
    assert statistics.fmean(interval.error for interval in intervals) < 0.1
    if restart_s < 30:
        assert statistics.fmean(interval.value for interval in intervals) == pytest.approx(1.5, rel=0.005)


def test_the_sides_take_turns_in_alternating_order():
    machine, job, _ = simulate()
    assert [side is job for side in machine.order[:8]] == [True, False, False, True] * 2


def test_a_quiet_job_stops_once_its_minimums_and_its_target_are_met():
    machine, _, samples = simulate(Noise(call=0.01))
    assert sum(all_seconds(samples.job)) >= 3
    assert machine.now < 17
    assert estimate_speedup(samples).error <= 0.02


def test_a_noisy_job_stops_at_max_duration():
    assert 17.5 <= simulate(Noise(call=0.5, own_wander=0.3))[0].now <= 22.5


def test_many_calls_of_the_job_need_few_of_a_slow_baseline():
    samples = simulate(call_s=0.1, speedup=8, restart_s=30, iterations=130, duration=0, max_duration=0)[2]
    assert len(all_seconds(samples.job)) >= 130
    assert len(all_seconds(samples.baseline)) == 8


def test_iterations_and_duration_outlast_max_duration():
    assert len(all_seconds(simulate(iterations=900, duration=0, max_duration=0)[2].job)) >= 900
    assert sum(all_seconds(simulate(duration=5, max_duration=1)[2].job)) >= 5


def test_slow_calls_get_one_a_round_and_still_an_interval():
    samples = simulate(call_s=30, iterations=1)[2]
    assert [len(item.seconds) for item in samples.job] == [1] * 4


@pytest.mark.parametrize(("restart_s", "pairs"), [(0.2, range(6, 100, 2)), (1, range(6, 12, 2)), (5, [2]), (11, [1])])
def test_turns_are_spread_evenly_over_as_many_pairs_as_there_is_time_for(restart_s, pairs):
    machine, job, samples = simulate(restart_s=restart_s)
    turns = Counter(item.pair for item in samples.job)
    assert len(turns) in pairs
    assert len(set(turns.values())) == 1
    assert [side is job for side in machine.loads[::2]] == [pair % 2 == 0 for pair in turns]


def test_disturbed_turns_are_repeated_and_only_clean_ones_count():
    samples = simulate(Noise(bursts=0.3, visible=True), max_duration=60)[2]
    assert samples.repeated_rounds > 0
    assert not has_disturbed_rounds(samples)
    assert max(all_seconds(samples.job)) <= 0.04
    assert estimate_speedup(samples).value == pytest.approx(1.5)


@pytest.mark.parametrize("method", [alone, in_turns])
def test_on_a_machine_that_stays_busy_the_time_runs_out_and_the_rounds_are_disturbed(method):
    machine = Machine(Noise(bursts=1, visible=True), 0)
    trial = Trial(Side(machine, 0.02, 0.5), Side(machine, 0.02, 0.5), 1, ScenarioOptions(), clock=lambda: machine.now)
    assert has_disturbed_rounds(samples := method(trial))
    assert len(all_seconds(samples.job)) >= 10
    assert 20 <= machine.now < 23


@pytest.mark.parametrize(("slowdown", "verdict", "ends"), [(0, "passed", 15), (0.15, "failed", 15), (0.05, None, 125)])
def test_a_gate_measures_until_its_verdict_is_clear_or_the_time_is_up(slowdown, verdict, ends):
    noise = Noise(call=0.02, process=0.005)
    machine, _, samples = simulate(noise, speedup=1 / (1 + slowdown), fail_over=0.05, max_duration=120)
    assert ends - 15 < machine.now < ends
    assert verdict in (None, gate(estimate_speedup(samples).inverse(), 0.05))


@pytest.mark.parametrize(("iterations", "duration", "calls"), [(10, 0, 10), (10, 1, 64), (100, 1, 100)])
def test_a_job_alone_does_what_is_asked_and_no_more(iterations, duration, calls):
    schedule = ScenarioOptions(iterations=iterations, duration=duration)
    samples = alone(Trial(Side(Machine(Noise(), 0), 1 / 64, 0), None, 1, schedule))
    assert len(all_seconds(samples.job)) == calls


@pytest.mark.parametrize("bursts", [0.3, 1])
def test_rounds_that_the_hypervisor_spoils_are_repeated_for_a_while_and_never_count_as_disturbed(monkeypatch, bursts):
    plain = Side.run_round

    def stolen(side, plan):
        return Round((timed := plain(side, plan)).seconds, steal_share=timed.wait_share)

    monkeypatch.setattr(Side, "run_round", stolen)
    samples = simulate(Noise(bursts=bursts, visible=True))[2]
    assert samples.repeated_rounds > 0
    assert samples.job[-1].pair % 2 == 1
    assert not has_disturbed_rounds(samples)
