"""Made-up runs and reports under load."""

import dataclasses
import math

import numpy as np

from runner.results.stats.queueing import Replicas
from runner.results.stats.samples import LoadRun
from runner.schema.load import ResponseLimits
from tests.support.reports import timed


def ten_ms():
    return Replicas(np.ones(1), math.nan, math.nan, np.array([0.01]))


def _none_for_nan(times):
    return [None if math.isnan(moment) else moment for moment in times.tolist()]


def load_run(due, end, call_s, **fields):
    """A request whose end is NaN has failed."""
    start, end = _none_for_nan(end - call_s), _none_for_nan(end)
    none, zero = [None] * len(due), [0] * len(due)
    return LoadRun(due.tolist(), start, none, end, zero, none, [1] * len(due), zero, zero, **fields)


def under_load(*arguments, ms=10.0, limit_ms=50, baseline_ms=None, **fields):
    """The report of a job whose calls take `ms`, and that has found its capacity."""
    service = ten_ms().slower(ms / 10)
    capacity = service.capacity(ResponseLimits(limit_ms), "poisson")
    metrics = {"capacity_requests_s": capacity, "capacity_low": 0.96 * capacity, "capacity_high": 1.04 * capacity}
    metrics |= {"requests_s": capacity, "response_p95_ms": limit_ms, "response_limit_ms": limit_ms, "requests": 999}
    metrics |= {"response_p50_ms": 2 * ms, "baseline_latency_p50_ms": baseline_ms}
    report = timed("scenario=load", f"scenario.max_p95_ms={limit_ms}", *arguments, ms=ms, metrics=metrics, **fields)
    load = {"curve": service.curve("poisson"), "measured": [[capacity, limit_ms]], "confirmed": True}
    return dataclasses.replace(report, load=load)
