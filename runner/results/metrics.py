"""All metrics, gathered from the modules that declare and compute them."""

from collections.abc import Iterator, Mapping
from typing import Any

from runner.results.stats import disturbance, energy, footprint, latency, speedup, startup, tokens, traffic, training
from runner.schema import answer_metrics
from runner.schema.metric import Metric, Quality

# In the order of summary.csv's columns. Within a module, that is the order of the declarations.
_TOPICS = (latency, startup, tokens, training, speedup, disturbance, answer_metrics, footprint, energy, traffic)


def _declared() -> Iterator[Metric]:
    for module in _TOPICS:
        for value in vars(module).values():
            if isinstance(value, Metric):
                yield from value.metrics()


METRICS = {metric.name: metric for metric in _declared()}
# The most telling first.
QUALITY = tuple(metric for metric in METRICS.values() if isinstance(metric, Quality))


def is_rough(name: str, metrics: Mapping[str, Any]) -> bool:
    """Whether the figure comes from too few calls to be steady."""
    metric = METRICS.get(name)
    if metric is None or metrics.get(name) is None:
        return False
    return (metrics.get(metric.counted_by) or 0) < metric.min_samples
