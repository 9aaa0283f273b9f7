"""All figures that follow from a job's timed calls, over however many ranks."""

from typing import Any

from runner.results.metrics import METRICS, latency_metrics
from runner.results.samples import Samples
from runner.results.steps import step_metrics
from runner.results.tokens import token_metrics


def timing_metrics(samples: Samples, batch_size: int) -> dict[str, Any]:
    """Latencies are those of each call's slowest rank. Rates are summed over the ranks."""
    metrics = latency_metrics(samples, batch_size) | token_metrics(samples.job) | step_metrics(samples.job)
    if ranks := rank_metrics(samples, batch_size):
        for name in [name for name in metrics if METRICS[name].unit.endswith("/s")]:
            metrics[name] = sum(rank.get(name, 0) for rank in ranks)
    return metrics


def rank_metrics(samples: Samples, batch_size: int) -> list[dict[str, Any]]:
    """Empty for a job of one process."""
    by_rank = zip(*(item.ranks for item in samples.job), strict=True)
    return [timing_metrics(Samples(list(rounds)), batch_size) for rounds in by_rank]
