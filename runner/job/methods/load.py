"""Measures a job under load: at a given rate, or at the highest rate that meets the limits.

Real runs near the limit are noisy, so bisection with them is slow. We measure the calls, simulate the queue, and
spend the real runs on confirming the result. docs/method.md explains it.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

import numpy as np

from runner.errors import JobError, Unsupported
from runner.machine.clock import Clock
from runner.models.checks.answers import Comparison
from runner.results import noise
from runner.results.stats.estimate import Z_95, Estimate, wilson
from runner.results.stats.queueing import Curve, Engine, Replicas, Service
from runner.results.stats.samples import LoadRun
from runner.results.stats.traffic import WITHIN, arrival_times, completed_per_second, percentile, times_of
from runner.schema.load import (
    CLOSED,
    CONSTANT,
    DEFAULT_LIMIT,
    MAX_IN_FLIGHT,
    MAX_REQUESTS,
    POISSON,
    LoadOptions,
    ResponseLimits,
)

# A run stops once a request has been open for this long, and for this many times the limit.
_PATIENCE_S, _PATIENCE = 3.0, 3
# The confirming time is spread over this many runs, whose spread gives the interval.
_RUNS = 5
_FOR_A_SPREAD = 3
_SETTLING = 5
_MOST_IN_A_SHORT_RUN = 20_000
# At the capacity itself, half of all runs miss the limit by chance. So it is confirmed a little below.
_AIM = 0.95
_STEP_DOWN = 0.93
# A rate that is further below the capacity than this, or than its interval, does not confirm it.
_CLOSE = 0.85
# A server that has been restarted and misses the limits at the promised rate is tried at so many lower ones.
_LOWER_PROMISES, _PROMISE_STEP = 3, 0.8


class LoadGenerator(Protocol):
    """Replicas that are loaded and warm, and the means to send them requests."""

    def open_loop(self, due_s: list[float], patience_s: float) -> LoadRun: ...

    def closed_loop(self, clients: int, seconds: float, requests: range, batch_size: int | None = None) -> LoadRun:
        """`requests` is how many to send, at least and at most. A `batch_size` replaces the job's batching."""


@runtime_checkable
class Restarts(Protocol):
    """A load generator whose server can be started again, as it would be where it is deployed."""

    def restart(self, limits: ResponseLimits) -> None: ...


@dataclass(frozen=True)
class LoadTrial:
    generator: LoadGenerator
    options: LoadOptions
    # Whether the backend gets requests concurrently, and batches for itself.
    is_engine: bool
    seed: int = 0
    # The times of the user's file.
    arrivals: list[float] | None = None
    between_runs: Callable[[], None] = lambda: None
    clock: Clock = time.monotonic


@dataclass(frozen=True)
class LoadResult:
    runs: list[LoadRun]
    # Those that the job's figures come from.
    reported: list[LoadRun]
    limits: ResponseLimits
    curve: Curve = field(default_factory=list)
    # Its interval allows for the machine's drift, so the low end is what can be promised.
    capacity: Estimate | None = None
    # Whether real arrivals met the limits near the capacity.
    confirmed: bool = False
    # The capacity without that allowance.
    while_measured: Estimate | None = None
    seconds: float = 0.0
    # Of a server's answers with those of the job's own model.
    answers: Comparison | None = None


def under_load(trial: LoadTrial) -> LoadResult:
    test = _LoadTest(trial)
    result = test.find_capacity() if trial.options.finds_capacity else test.run_as_asked()
    runs = [replace(run, reported=any(run is other for other in result.reported)) for run in test.runs]
    return replace(result, runs=runs, reported=[run for run in runs if run.reported], seconds=test.elapsed)


class _LoadTest:
    def __init__(self, trial: LoadTrial) -> None:
        self._trial, self._options, self._started = trial, trial.options, trial.clock()
        self._pattern = CONSTANT if trial.options.arrivals == CONSTANT else POISSON
        self.runs: list[LoadRun] = []
        alone = self._saturate(1, 1)
        times, options = times_of([alone]), trial.options
        if (median_s := percentile(times.response, 0.5)) == math.inf:
            raise JobError(f"Requests fail even one at a time: {alone.error}")
        limits_tokens = (options.max_ttft_ms or options.max_tpot_ms) and options.request == "generation"
        if limits_tokens and np.isnan(times.ttft).all():
            raise Unsupported(
                "This backend's compiled loop hides single tokens. Drop scenario.max_ttft_ms and max_tpot_ms."
            )
        response_ms = options.max_p95_ms or DEFAULT_LIMIT * median_s * 1e3
        self._limits = ResponseLimits(response_ms, options.max_ttft_ms, options.max_tpot_ms)
        self._patience_s = max(_PATIENCE_S, _PATIENCE * max(response_ms / 1e3, median_s))

    @property
    def elapsed(self) -> float:
        return self._trial.clock() - self._started

    def run_as_asked(self) -> LoadResult:
        options, generator, service = self._options, self._trial.generator, self._calibrate()
        if options.arrivals == CLOSED:
            run = generator.closed_loop(options.concurrency, options.duration, range(options.iterations, MAX_REQUESTS))
            return LoadResult([], [self._keep(run)], self._limits, service.curve(self._pattern))
        if (due := self._trial.arrivals) is None:
            run = self._send(options.rate, max(options.iterations, round(options.rate * options.duration)))
        else:
            run = self._keep(generator.open_loop(due, self._patience_s))
        return LoadResult([], [run], self._limits, service.fitted([run], self._limits).curve(self._pattern))

    def find_capacity(self) -> LoadResult:
        missed = times_of(self.runs).share_of_limit(self._limits) > 1
        if wilson(float(missed.mean()), len(missed)).low > 1 - WITHIN:
            curve = Replicas.measured(self.runs, self._options.replicas, 1, 0).curve(self._pattern)
            return LoadResult([], list(self.runs), self._limits, curve, Estimate(0, 0, 0), confirmed=True)
        service = self._calibrate()
        # A queue that starts empty needs several response times to settle.
        duration, settling_s = self._options.duration, _SETTLING * (self._limits.response_ms or 0) / 1e3
        run_s = min(max(duration / _RUNS, settling_s), duration / 2)
        search = _Search(service, self._limits, self._pattern)
        rate = max(_AIM * service.capacity(self._limits, self._pattern), service.most_per_second / 10)
        at_rate: list[LoadRun] = []
        while True:
            count = min(round(rate * run_s), _MOST_IN_A_SHORT_RUN)
            run = self._send(rate, max(count, self._options.iterations))
            at_rate.append(run)
            found = search.add(run)
            is_close = min(found.low, _CLOSE * found.value) <= rate <= min(found.high, found.value / _AIM)
            met = times_of(at_rate).meet(self._limits) and not any(part.overloaded for part in at_rate)
            seconds = sum(part.seconds for part in at_rate)
            enough = len(at_rate) >= _RUNS or (len(at_rate) > 1 and seconds >= 0.95 * duration)
            if (enough and is_close and met) or self.elapsed >= self._options.max_duration:
                curve, capacity = search.service.curve(self._pattern), search.with_drift(found)
                return self._replayed(LoadResult([], at_rate, self._limits, curve, capacity, is_close and met, found))
            if enough or run.overloaded or not is_close:
                highest = 2 * rate if met else _STEP_DOWN * rate
                rate = max(min(_AIM * found.value, highest), rate / 2)
                at_rate = []

    def _replayed(self, found: LoadResult) -> LoadResult:
        """A server that has just started must keep the promise."""
        generator, capacity = self._trial.generator, found.capacity
        if not (isinstance(generator, Restarts) and capacity and capacity.low):
            return found
        generator.restart(self._limits)
        for rate in (capacity.low * _PROMISE_STEP**step for step in range(_LOWER_PROMISES + 1)):
            count = min(round(rate * self._options.duration / 2), _MOST_IN_A_SHORT_RUN)
            run = self._send(rate, max(count, self._options.iterations))
            if times_of([run]).meet(self._limits) and not run.overloaded:
                return replace(found, capacity=replace(capacity, low=rate), confirmed=True)
        return replace(found, capacity=replace(capacity, low=0.0))

    def _calibrate(self) -> Service:
        """Keeps every replica busy, with ever more requests at once."""
        options = self._options
        if self._trial.is_engine:
            while self._gains_from_more():
                self._saturate(2 * (self.runs[-1].concurrency or 1), None)
            return Engine.measured([run for run in self.runs if completed_per_second([run])])
        for size in batch_sizes(options.max_batch_size):
            clients = options.replicas * size
            if clients > 1:  # One at a time has been run already.
                run = self._saturate(clients, size)
                if not completed_per_second([run]):
                    raise JobError(f"Every batch of {size} failed: {run.error}")
        return Replicas.measured(self.runs, options.replicas, options.max_batch_size, options.max_wait_ms / 1e3)

    def _gains_from_more(self) -> bool:
        """Some engines gain nothing from two requests, and much from four."""
        rates, last = [completed_per_second([run]) for run in self.runs], self.runs[-1]
        flat = len(rates) > 2 and max(rates[-2:]) < 1.1 * max(rates[:-2])
        too_slow = percentile(times_of([last]).share_of_limit(self._limits), 0.5) > 1
        return not (flat or too_slow or last.concurrency == MAX_IN_FLIGHT)

    def _saturate(self, clients: int, batch_size: int | None) -> LoadRun:
        requests = range(max(2 * clients, min(self._options.iterations, 5)), _MOST_IN_A_SHORT_RUN)
        return self._keep(
            self._trial.generator.closed_loop(clients, min(self._options.duration / 10, 2), requests, batch_size)
        )

    def _send(self, rate: float, count: int) -> LoadRun:
        # Jobs with one seed get the same arrivals at a given rate, however many runs their calibration took.
        seed = self._trial.seed + sum(run.rate is not None for run in self.runs)
        run = self._trial.generator.open_loop(
            arrival_times(self._pattern, rate, count, seed).tolist(), self._patience_s
        )
        return self._keep(replace(run, rate=rate, seconds=run.seconds if run.overloaded else count / rate))

    def _keep(self, run: LoadRun) -> LoadRun:
        self.runs.append(run)
        self._trial.between_runs()
        return run


def batch_sizes(most: int) -> list[int]:
    """Those that are timed. The simulation interpolates between them."""
    return sorted({min(2**power, most) for power in range(most.bit_length() + 1)})


class _Search:
    """What the runs so far say of the capacity."""

    def __init__(self, service: Service, limits: ResponseLimits, pattern: str) -> None:
        self.service, self._calibrated, self._limits, self._pattern = service, service, limits, pattern
        # Each run, with the capacity that it alone implies.
        self._runs: list[tuple[LoadRun, float]] = []
        self._of_one_run = 0.0

    def add(self, run: LoadRun) -> Estimate:
        self._runs.append((run, self._capacity(self._calibrated.fitted([run], self._limits))))
        # Calls take longer at other rates, as cores go idle or replicas compete.
        rate = run.rate or 1
        near = [(other, implied) for other, implied in self._runs if 0.7 < (other.rate or 0) / rate < 1 / 0.7]
        self.service = self._calibrated.fitted([other for other, _ in near], self._limits)
        value, between_jobs = (
            self._capacity(self.service),
            math.exp(Z_95 * math.hypot(noise.PROCESS_SPREAD, noise.BETWEEN_JOBS)),
        )
        between_runs = _margin([implied for _, implied in near], value)
        # A promise is kept or broken by a single run, which scatters more than the mean of several.
        self._of_one_run = between_runs * math.sqrt(len(near) + 1) if len(near) >= _FOR_A_SPREAD else between_runs
        low, high = (self._capacity(self.service.slower(between_jobs**sign)) - value for sign in (1, -1))
        low, high = max(value - math.hypot(low, between_runs), 0), value + math.hypot(high, between_runs)
        return self._below_errors(Estimate(value, low, high))

    def with_drift(self, found: Estimate) -> Estimate:
        """Its interval, widened to hold at other times. It starts at 0 if slower calls would miss the limits alone."""
        slow, usual, fast = (self._capacity(self.service.slower((1 + noise.DRIFT) ** sign)) for sign in (1, 0, -1))
        if not (slow and usual and found.value):
            return replace(found, low=0.0)
        scatter = math.log1p(self._of_one_run / usual)
        down, up = (math.exp(math.hypot(math.log(rate / usual), scatter)) for rate in (slow, fast))
        return Estimate(found.value, min(found.value / down, found.low or math.inf), max(found.value * up, found.high))

    def _capacity(self, service: Service) -> float:
        return service.capacity(self._limits, self._pattern)

    def _below_errors(self, found: Estimate) -> Estimate:
        """No simulation knows at which rate a server starts to refuse requests. That is found by bisection."""
        runs = [run for run, _ in self._runs]
        failing = [run.rate or 0 for run in runs if run.errors > (1 - WITHIN) * len(run.due_s)]
        if (ceiling := min(failing, default=math.inf)) > found.high:
            return found
        met = [run.rate or 0 for run in runs if (run.rate or 0) < ceiling and times_of([run]).meet(self._limits)]
        floor = max(met, default=0.0)
        return Estimate(min(found.value, (floor + ceiling) / 2), min(found.low, floor), ceiling)


def _margin(values: Sequence[float], capacity: float) -> float:
    """Half of Student's 95% interval for their mean. For two values, that would be too wide to say anything."""
    from scipy.special import stdtrit

    if len(values) < _FOR_A_SPREAD:
        return max(noise.FEW_RUNS * capacity, max(values) - min(values))
    return float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / math.sqrt(len(values))
