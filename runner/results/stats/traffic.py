"""Requests under load: when they arrive, how long each took, and the figures that follow. docs/load.md defines them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.results.stats.estimate import Estimate
from runner.results.stats.samples import LoadRun
from runner.schema.load import CONSTANT, ResponseLimits
from runner.schema.metric import Metric

CAPACITY = Metric("capacity_requests_s", "Capacity", "requests/s", "higher")
CAPACITY_LOW = Metric("capacity_low", "Capacity, at least", "requests/s", "higher")
CAPACITY_HIGH = Metric("capacity_high", "Capacity, at most", "requests/s", "higher")
RESPONSE_LIMIT = Metric("response_limit_ms", "Limit on response time", "ms")
REQUESTS = Metric("requests", "Requests")
OFFERED = Metric("offered_requests_s", "Offered", "requests/s")
COMPLETED = Metric("requests_s", "Completed", "requests/s", "higher")
GOODPUT = Metric("goodput_requests_s", "Completed within the limits", "requests/s", "higher")
RESPONSE_MEAN = Metric("response_mean_ms", "Response time mean", "ms", "lower")
RESPONSE_P50 = Metric("response_p50_ms", "Response time p50", "ms", "lower")
RESPONSE_P95 = Metric("response_p95_ms", "Response time p95", "ms", "lower", min_samples=130, counted_by=REQUESTS.name)
RESPONSE_P99 = Metric("response_p99_ms", "Response time p99", "ms", "lower", min_samples=662, counted_by=REQUESTS.name)
QUEUE_P95 = Metric("queue_p95_ms", "Time in the queue p95", "ms", "lower", min_samples=130, counted_by=REQUESTS.name)
TTFT_P95 = Metric(
    "ttft_p95_ms", "Time to first token under load p95", "ms", "lower", min_samples=130, counted_by=REQUESTS.name
)
TPOT_P95 = Metric(
    "tpot_p95_ms", "Time per output token under load p95", "ms", "lower", min_samples=130, counted_by=REQUESTS.name
)
FAILED_REQUESTS = Metric("failed_requests", "Failed or unfinished requests", "", "lower")
SEND_LAG_P99 = Metric("send_lag_p99_ms", "Lateness of the sender p99", "ms", "lower")
COST = Metric("cost_per_million", "Cost of a million requests", "", "lower")
TOKEN_COST = Metric("cost_per_million_tokens", "Cost of a million output tokens", "", "lower")
# From the check of the answers that were given under load.
CHECKED_REQUESTS = Metric("checked_requests", "Answers checked under load")
LOAD_RELATIVE_ERROR = Metric("load_relative_error", "Relative error under load", "", "lower")
LOAD_AGREEMENT = Metric("load_agreement", "Agreement under load", "", "higher", values="share")

# The share of requests that must meet the limits.
WITHIN = 0.95


@dataclass(frozen=True)
class Times:
    """Of each request, in seconds. Infinite for one that failed or never ended, and NaN for what it does not have."""

    response: np.ndarray
    ttft: np.ndarray
    tpot: np.ndarray

    def share_of_limit(self, limits: ResponseLimits) -> np.ndarray:
        """Each request's time as a share of its tightest limit. Up to 1, it meets them all."""
        pairs = zip(vars(self).values(), vars(limits).values(), strict=True)
        shares = [seconds * 1e3 / limit for seconds, limit in pairs if limit]
        return functools.reduce(np.fmax, shares, np.where(np.isinf(self.response), np.inf, 0))

    def meet(self, limits: ResponseLimits) -> bool:
        return bool((self.share_of_limit(limits) <= 1).mean() >= WITHIN)


def joined(parts: Sequence[Times]) -> Times:
    return Times(
        response=np.concatenate([part.response for part in parts]),
        ttft=np.concatenate([part.ttft for part in parts]),
        tpot=np.concatenate([part.tpot for part in parts]),
    )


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

    def with_losses(seconds: np.ndarray) -> np.ndarray:
        """A figure that no request has stays NaN, even for those that were lost."""
        return np.where(lost, np.inf, seconds) if np.isfinite(seconds).any() else seconds

    return Times(np.where(lost, np.inf, end - due), with_losses(first - due), with_losses(tpot))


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
    return {
        REQUESTS.name: len(ended),
        FAILED_REQUESTS.name: int((~ended).sum()),
        OFFERED.name: len(ended) / arriving_s if arriving_s else None,
        COMPLETED.name: completed_per_second(runs),
        GOODPUT.name: completed_per_second(runs, times.share_of_limit(limits) <= 1),
        RESPONSE_LIMIT.name: limits.response_ms,
        RESPONSE_MEAN.name: float(times.response[ended].mean()) * 1e3 if ended.any() else None,
        RESPONSE_P50.name: _percentile_ms(times.response, 0.5),
        RESPONSE_P95.name: _percentile_ms(times.response, 0.95),
        RESPONSE_P99.name: _percentile_ms(times.response, 0.99),
        QUEUE_P95.name: _percentile_ms(queued, 0.95) if sees_the_queue else None,
        TTFT_P95.name: _percentile_ms(times.ttft, 0.95),
        TPOT_P95.name: _percentile_ms(times.tpot, 0.95),
        SEND_LAG_P99.name: _percentile_ms(column(runs, "lag_s"), 0.99),
    }


def capacity_metrics(capacity: Estimate, runs: Sequence[LoadRun], price_per_hour: float | None) -> dict[str, float]:
    metrics = {CAPACITY.name: capacity.value, CAPACITY_LOW.name: capacity.low, CAPACITY_HIGH.name: capacity.high}
    if capacity.value and price_per_hour is not None:
        metrics[COST.name] = price_per_hour / (capacity.value * 3600) * 1e6
        if tokens := mean_new_tokens(runs):
            metrics[TOKEN_COST.name] = metrics[COST.name] / tokens
    return metrics


def mean_new_tokens(runs: Sequence[LoadRun]) -> float:
    """Zero for requests that do not generate."""
    tokens = column(runs, "new_tokens")
    return 0.0 if np.isnan(tokens).all() else float(np.nanmean(tokens))


def _percentile_ms(seconds: np.ndarray, share: float) -> float | None:
    value = percentile(seconds, share)
    return value * 1e3 if math.isfinite(value) else None
