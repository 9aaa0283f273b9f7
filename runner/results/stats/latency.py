"""The figures that every job has, from its timed calls and its memory."""

import numpy as np

from runner.results.stats.samples import Round, Samples, all_seconds, usual_seconds
from runner.schema.units import MIB

_PARTS = 5


def latency_metrics(samples: Samples, batch_size: int) -> dict[str, float]:
    seconds = np.array(all_seconds(samples.job))
    metrics: dict[str, float] = {f"latency_p{q}_ms": float(np.percentile(seconds, q)) * 1e3 for q in (50, 90, 95, 99)}
    metrics["latency_mean_ms"] = float(seconds.mean()) * 1e3
    metrics["samples"] = len(seconds)
    metrics["throughput_samples_s"] = batch_size * len(seconds) / float(seconds.sum())
    if samples.baseline:
        metrics["baseline_latency_p50_ms"] = float(np.median(all_seconds(samples.baseline))) * 1e3
    return metrics


def distribution(seconds: list[float]) -> list[float]:
    return [float(f"{value * 1e3:.5g}") for value in np.percentile(seconds, (0, 5, 25, 50, 75, 95, 100))]


def drift_within(rounds: list[Round]) -> float | None:
    """How much slower the slowest fifth of the job was than the fastest, by their medians."""
    usual = usual_seconds(rounds)
    batches = [batch for item in rounds for batch in item.batches or [0] * len(item.seconds)]
    relative = np.array(all_seconds(rounds)) / [usual[batch] for batch in batches]
    if len(relative) < 3 * _PARTS:
        return None
    medians = [float(np.median(part)) for part in np.array_split(relative, _PARTS)]
    return max(medians) / min(medians) - 1


def first_call_metrics(
    first_calls: list[tuple[int, float]], rounds: list[Round], *, compiled: bool
) -> dict[str, float]:
    """`first_calls` holds the batch and time of each call that met a new shape. What they took extra is all counted."""
    usual = usual_seconds(rounds)
    extra = [max(seconds - usual.get(batch, seconds), 0.0) for batch, seconds in first_calls]
    metrics = {"first_call_s": first_calls[0][1] + sum(extra[1:])}
    return metrics | {"compile_s": sum(extra)} if compiled else metrics


def memory_metrics(samples: Samples, *, own_process: bool) -> dict[str, float | None]:
    """A worker starts at the level of a fresh process that has imported its runtime, so its peak is the whole need."""
    return {
        "peak_memory_mib": (samples.peak_bytes - samples.level_bytes) / MIB,
        "process_memory_mib": samples.peak_bytes / MIB if own_process else None,
    }
