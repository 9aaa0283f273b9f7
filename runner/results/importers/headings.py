"""Our metrics, under the headings that people give them: `Median latency (s)` is latency_p50_ms, times 1,000."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from runner.results.metrics import METRICS
from runner.schema.metric import Metric

_SYNONYMS = {"median": "p50", "avg": "mean", "average": "mean", "mem": "memory"}
_SECONDS = {"s": 1, "sec": 1, "seconds": 1, "ms": Decimal("1e-3"), "us": Decimal("1e-6"), "μs": Decimal("1e-6")}
_BYTES = {"mib": 2**20, "gib": 2**30, "mb": 10**6, "gb": 10**9}
_RATES = (dict.fromkeys(("samples/s", "samples/sec"), 1), dict.fromkeys(("tokens/s", "tokens/sec", "tok/s"), 1))
_KINDS_OF_UNIT: tuple[Mapping[str, Any], ...] = (_SECONDS, _BYTES, *_RATES, {"": 100, "%": 1}, {"×": 1, "x": 1, "": 1})
_UNITS = {unit for kind in _KINDS_OF_UNIT for unit in kind}


@dataclass(frozen=True)
class Heading:
    metric: str
    # Turns a cell into the metric's own unit.
    factor: Decimal = Decimal(1)


@functools.lru_cache(4096)
def read_heading(column: str) -> Heading | None:
    """None for a column that is no metric of ours, or does not say its unit."""
    if column in METRICS:
        return Heading(column)
    words = _words(column)
    unit = next((word for word in reversed(words) if word in _UNITS), "")
    metric = _by_words().get(frozenset(words) - {unit})
    if metric is None or is_key(column):
        return None
    our_unit = metric.unit.lower()
    for sizes in _KINDS_OF_UNIT:
        if unit in sizes and our_unit in sizes:
            return Heading(metric.name, Decimal(sizes[unit]) / Decimal(sizes[our_unit]))
    return None


def is_key(column: str) -> bool:
    """Whether it is a config key, or a figure of a flat file."""
    return bool(re.search(r"\.[a-z]", column))


def _words(text: str) -> list[str]:
    return [_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+(?:/[a-z]+)?|[%×]", text.casefold())]


@functools.cache
def _by_words() -> dict[frozenset[str], Metric]:
    return {
        frozenset(_words(text)) - set(_words(metric.unit.replace("/", " "))): metric
        for metric in METRICS.values()
        for text in (metric.label, metric.name)
    }
