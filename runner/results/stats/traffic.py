"""Requests under load: when they arrive, how long each took, and the figures that follow. docs/load.md defines them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.results.stats.samples import LoadRun
from runner.schema.load import CONSTANT, ResponseLimits

# The share of requests that must meet the limits.
WITHIN = 0.95


@dataclass(frozen=True)
class Times:
    """Of each request, in seconds. Infinite for one that failed or never ended, and NaN for what it does not have."""

    response: np.ndarray
    ttft: np.ndarray
    tpot: np.ndarray

    def strain(self, limits: ResponseLimits) -> np.ndarray:
        """Each request's time as a share of its tightest limit. Up to 1, it meets them all."""
        pairs = zip(vars(self).values(), vars(limits).values(), strict=True)
        shares = [seconds * 1e3 / limit for seconds, limit in pairs if limit]
        return functools.reduce(np.fmax, shares, np.where(np.isinf(self.response), np.inf, 0))

    def meet(self, limits: ResponseLimits) -> bool:
        return bool((self.strain(limits) <= 1).mean() >= WITHIN)


def joined(parts: Sequence[Times]) -> Times:
    return Times(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def percentile(values: np.ndarray, share: float) -> float:
    """The least value that `share` of them do not exceed. Unlike an interpolated one, it copes with infinity."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, share, method="inverted_cdf")) if len(known) else math.nan


def arrival_times(pattern: str, rate: float, count: int, seed: int) -> np.ndarray:
    """Poisson arrivals of which the number is known are spread uniformly, so the rate is exactly what was asked."""
    if pattern == CONSTANT:
        return np.arange(count) / rate
    return np.sort(np.random.default_rng(seed).uniform(0, count / rate, count))


def column(runs: Sequence[LoadRun], name: str) -> np.ndarray:
    """With NaN for None."""
    return np.concatenate([np.array(getattr(run, name), float) for run in runs])


def times_of(runs: Sequence[LoadRun]) -> Times:
    due, first, end, tokens = (column(runs, name) for name in ("due_s", "first_token_s", "end_s", "new_tokens"))
    lost = np.isnan(end)
    tpot = (end - first) / np.where(tokens > 1, tokens - 1, np.nan)
    ttft, tpot = (np.where(lost, np.inf, own) if np.isfinite(own).any() else own for own in (first - due, tpot))
    return Times(np.where(lost, np.inf, end - due), ttft, tpot)


def completed_per_second(runs: Sequence[LoadRun], weights: np.ndarray | None = None) -> float:
    """A run lasts while requests arrive, and until the last has ended."""
    seconds = sum(max(run.seconds, *(end or 0 for end in run.end_s)) for run in runs)
    ended = ~np.isnan(column(runs, "end_s"))
    return float(ended.sum() if weights is None else np.nansum(weights[ended])) / seconds


def load_metrics(runs: Sequence[LoadRun], limits: ResponseLimits, *, sees_the_queue: bool) -> dict[str, float | None]:
    """A percentile that falls on a failed or unfinished request is None."""
    times, arriving_s = times_of(runs), sum(run.seconds for run in runs)
    ended = np.isfinite(times.response)
    queued = np.nan_to_num(column(runs, "start_s") - column(runs, "due_s"), nan=np.inf)
    seconds = {f"response_p{own}_ms": percentile(times.response, own / 100) for own in (50, 95, 99)}
    seconds["response_mean_ms"] = float(times.response[ended].mean()) if ended.any() else math.nan
    seconds["queue_p95_ms"] = percentile(queued, 0.95) if sees_the_queue else math.nan
    seconds |= {"ttft_p95_ms": percentile(times.ttft, 0.95), "tpot_p95_ms": percentile(times.tpot, 0.95)}
    seconds["send_lag_p99_ms"] = percentile(column(runs, "lag_s"), 0.99)
    return {name: value * 1e3 if math.isfinite(value) else None for name, value in seconds.items()} | {
        "requests": len(ended),
        "failed_requests": int((~ended).sum()),
        "offered_requests_s": len(ended) / arriving_s if arriving_s else None,
        "requests_s": completed_per_second(runs),
        "goodput_requests_s": completed_per_second(runs, times.strain(limits) <= 1),
    }
