"""Stands in for the processes of a race. Each model has a true speed and a true agreement."""

import dataclasses
import math
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np

from runner.results.row import make_row
from runner.results.stats.relative_speeds import TimedRound
from runner.results.stats.samples import Round
from runner.runs.race.candidate import BATCH_SIZE
from runner.runs.race.candidate_job import with_result
from runner.runs.race.race import Race
from runner.runs.race.tuning import Tuning
from tests.support.reports import timed

_SAMPLE = 64


@dataclasses.dataclass(eq=False)
class Model:
    name: str
    ms: float = 10.0
    threads: int = 1
    # None computes the same numbers as the original.
    agreement: float | None = None
    final_ms: float | None = None
    crashes: bool = False
    rescue: "Model | None" = None
    # Each model has a backend of its own, unless it names one.
    engine: str = ""
    # A call takes `ms` for one example, and this for each further one.
    more_ms: float = 0.0
    batch_size: int = 1
    bits: int = 8
    is_a_remedy: bool = False
    is_checked_by_batch: bool = False

    def __post_init__(self):
        if self.rescue:
            self.rescue.is_a_remedy = True
        self.variant = self.name
        self.check_key = (self.name, self.is_checked_by_batch and self.batch_size)
        self.identity, self.engine = (self.name, self.batch_size), self.engine or self.name
        self.call_ms = self.ms + self.more_ms * (self.batch_size - 1)
        self.quantization = "none" if self.agreement is None else "int8"
        backend = SimpleNamespace(quantization=self.quantization, bits=self.bits if self.agreement else 32)
        self.config = SimpleNamespace(backend=backend, scenario=SimpleNamespace(duration=1.0))

    def setting(self, key):
        return {BATCH_SIZE: self.batch_size}[key]

    def changed(self, settings):
        return dataclasses.replace(self, batch_size=settings.get(BATCH_SIZE, self.batch_size))


class _Job:
    def __init__(self, model, changed):
        self.candidate, self.changed = model, changed
        self.rounds, self.final, self.is_whole = [], None, len(changed) <= _SAMPLE
        self.has_started = self.has_failed = self.is_loaded = False
        self.row = self.make_row(model.ms, status="incomplete")

    @property
    def seconds(self):
        return [seconds for timed in self.rounds for seconds in timed.round.seconds]

    def make_row(self, ms, whole=True, **fields):
        model, changed = self.candidate, self.changed if whole else self.changed[:_SAMPLE]
        job = ("backend=onnxruntime", f"backend.quantization={model.quantization}", f"threads={model.threads}")
        job += (f"{BATCH_SIZE}={model.batch_size}",)
        metrics = {"agreement": 1 - float(changed.mean()), "relative_error": 0.05 if model.agreement else 1e-6}
        examples = {"examples": {"count": len(changed)}}
        report = timed(
            *job,
            ms=ms,
            metrics=metrics,
            model=examples,
            also={"tag": model.name, "backend.variant": model.name},
            **fields,
        )
        return make_row(dataclasses.replace(report, job=model.name))

    def refresh(self):
        ms = 1e3 * float(np.median(self.seconds))
        self.row = self.make_row(ms, self.is_whole, race={"checked_all": self.is_whole})

    def save(self, result):
        self.row = make_row(with_result(self.row.report, result))

    def stop(self):
        self.is_loaded = False

    def renew_process(self):
        pass


class _Bench:
    def __init__(self, chance, budget_s, examples, check_s):
        self._chance, self._budget_s, self._turn = chance, budget_s, 0
        # The examples that are hard for one variant are hard for the others too.
        self._hardness = chance.random(examples)
        self._check_s = check_s
        self.jobs, self.progress = [], Mock()
        self.now, self._deadline = 0.0, math.inf
        self.calls, self.checked, self.measured = Counter(), [], []

    @property
    def is_out_of_time(self):
        return self.now > self._deadline

    @property
    def spent(self):
        return self.now / self._budget_s

    def allow(self, share):
        self._deadline = share * self._budget_s

    def add(self, models):
        new = [_Job(model, self._hardness > (model.agreement or 1)) for model in models]
        self.jobs += new
        return new

    def take_turn(self, jobs):
        self._turn += 1
        drift = math.exp(0.15 * self._chance.standard_normal())
        for job in jobs:
            model, job.has_started, job.is_loaded = job.candidate, True, True
            if model.crashes:
                job.has_failed, job.row = True, job.make_row(model.ms, status="crashed")
                continue
            burst = 2 if self._chance.random() < 0.03 else 1
            seconds = [model.call_ms / 1e3 * drift * burst * math.exp(0.05 * self._chance.standard_normal())] * 4
            job.rounds.append(TimedRound(job, f"a:{self._turn}", model.batch_size, Round(seconds)))
            job.refresh()
            self.now += sum(seconds)
            self.calls[model.name] += len(seconds)

    def check_in_full(self, job):
        self.now += self._check_s
        if self.is_out_of_time:
            return
        self.checked.append(job.candidate.name)
        job.is_whole = True
        job.refresh()

    def measure(self, model, label, job):
        if self.is_out_of_time:
            return None
        self.measured.append(model.name)
        return job.make_row(model.final_ms or model.call_ms)

    def stop_all(self):
        for job in self.jobs:
            job.stop()

    def update_summary(self):
        pass


def race(models, limits, *, seed=0, budget_s=math.inf, examples=2000, check_s=0, batch_sizes=()):
    """Returns the verdict, and the bench with what was asked of it."""
    bench = _Bench(np.random.default_rng(seed), budget_s, examples, check_s)
    choices = SimpleNamespace(
        all=models,
        tuning=Tuning({BATCH_SIZE: batch_sizes}),
        rescues=lambda model, has_near_ties: [model.rescue] if model.rescue else [],
    )
    verdict, _ = Race(choices, limits, bench).decide()
    return verdict, bench
