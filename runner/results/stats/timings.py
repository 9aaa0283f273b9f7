"""All figures that follow from a job's timed calls, over however many ranks."""

from runner.codec import JsonObject
from runner.results.stats.latency import latency_metrics
from runner.results.stats.samples import Samples
from runner.results.stats.speedup import baseline_metrics
from runner.results.stats.tokens import token_metrics
from runner.results.stats.training import step_metrics


def timing_metrics(samples: Samples, batch_size: int) -> JsonObject:
    """Latencies are those of each call's slowest rank. Rates are summed over the ranks."""
    metrics = latency_metrics(samples, batch_size) | token_metrics(samples.job) | step_metrics(samples.job)
    if ranks := rank_metrics(samples, batch_size):
        for name in [name for name in metrics if name.endswith(("_samples_s", "_tokens_s", "_seconds_s"))]:
            metrics[name] = sum(rank.get(name, 0) for rank in ranks)
    return metrics | baseline_metrics(samples)


def rank_metrics(samples: Samples, batch_size: int) -> list[JsonObject]:
    """Empty for a job of one process."""
    by_rank = zip(*(item.ranks for item in samples.job), strict=True)
    return [timing_metrics(Samples(list(rounds)), batch_size) for rounds in by_rank]
