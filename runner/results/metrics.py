"""Each metric, declared once, and the statistics that come straight from the samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.results.samples import Round, Samples, all_seconds, usual_seconds
from runner.schema.units import MIB

_PARTS = 5


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: str = ""
    better: str | None = None  # lower or higher
    # From fewer timed calls than this, the figure is rough. The counts are MLPerf's.
    min_samples: int = 0


METRICS = {
    metric.name: metric
    for metric in (
        Metric("latency_p50_ms", "Latency p50", "ms", "lower"),
        Metric("latency_p90_ms", "Latency p90", "ms", "lower", 64),
        Metric("latency_p95_ms", "Latency p95", "ms", "lower", 130),
        Metric("latency_p99_ms", "Latency p99", "ms", "lower", 662),
        Metric("latency_mean_ms", "Latency mean", "ms", "lower"),
        Metric("samples", "Timed calls"),
        Metric("drift", "Drift within the job", "", "lower"),
        Metric("throughput_samples_s", "Throughput", "samples/s", "higher"),
        Metric("load_s", "Load", "s", "lower"),
        Metric("export_s", "Export", "s", "lower"),
        Metric("optimize_s", "Of that, optimising and quantising", "s", "lower"),
        Metric("export_size_mib", "Size of the exported files", "MiB", "lower"),
        Metric("nodes", "Nodes in the graph"),
        Metric("first_call_s", "First call", "s", "lower"),
        Metric("compile_s", "Compilation", "s", "lower"),
        Metric("ttft_p50_ms", "Time to first token p50", "ms", "lower"),
        Metric("tpot_p50_ms", "Time per output token p50", "ms", "lower"),
        Metric("itl_p99_ms", "Gap between tokens p99", "ms", "lower"),
        Metric("prefill_tokens_s", "Prefill", "tokens/s", "higher"),
        Metric("decode_tokens_s", "Decode", "tokens/s", "higher"),
        Metric("output_tokens_s", "Output", "tokens/s", "higher"),
        Metric("ttft_source", "First token timed by"),
        Metric("training_tokens_s", "Training", "tokens/s", "higher"),
        Metric("forward_share", "Share of the forward pass"),
        Metric("backward_share", "Share of the backward pass"),
        Metric("optimizer_share", "Share of the optimiser"),
        Metric("trainable_parameters", "Trainable parameters"),
        Metric("first_loss", "First loss"),
        Metric("last_loss", "Last loss"),
        Metric("speedup", "Speed-up", "×", "higher"),
        Metric("speedup_low", "Speed-up, at least", "×", "higher"),
        Metric("speedup_high", "Speed-up, at most", "×", "higher"),
        Metric("baseline_latency_p50_ms", "Baseline latency p50", "ms"),
        Metric("max_abs_error", "Largest error", "", "lower"),
        Metric("relative_error", "Relative error", "", "lower"),
        Metric("dynamic_max_abs_error", "Largest error on the second shape", "", "lower"),
        Metric("dynamic_relative_error", "Relative error on the second shape", "", "lower"),
        Metric("agreement", "Agreement", "", "higher"),
        Metric("equal_tokens", "Equal tokens", "", "higher"),
        Metric("accuracy", "Accuracy", "", "higher"),
        Metric("reference_accuracy", "Reference's accuracy"),
        Metric("perplexity", "Perplexity", "", "lower"),
        Metric("reference_perplexity", "Reference's perplexity"),
        Metric("quantized_share", "Share of operators quantised"),
        Metric("weights_mib", "Size of the weights", "MiB", "lower"),
        Metric("peak_memory_mib", "Peak memory", "MiB", "lower"),
        Metric("process_memory_mib", "Process memory", "MiB", "lower"),
        Metric("peak_device_memory_mib", "Peak GPU memory", "MiB", "lower"),
        Metric("peak_device_allocated_mib", "Peak GPU memory in tensors", "MiB", "lower"),
        Metric("peak_device_reserved_mib", "Peak GPU memory reserved", "MiB", "lower"),
        Metric("export_peak_memory_mib", "Export peak memory", "MiB", "lower"),
        Metric("energy_j", "Energy per call", "J", "lower"),
        Metric("co2_g", "CO2 per call", "g", "lower"),
        Metric("energy_source", "Energy source"),
    )
}


def is_rough(name: str, metrics: dict[str, Any]) -> bool:
    least = METRICS[name].min_samples if name in METRICS else 0
    return metrics.get(name) is not None and (metrics.get("samples") or 0) < least


def latency_metrics(samples: Samples, batch_size: int) -> dict[str, Any]:
    seconds = np.array(all_seconds(samples.job))
    metrics: dict[str, Any] = {f"latency_p{q}_ms": float(np.percentile(seconds, q)) * 1e3 for q in (50, 90, 95, 99)}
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
    extra = [max(seconds - usual[batch], 0.0) for batch, seconds in first_calls]
    metrics = {"first_call_s": first_calls[0][1] + sum(extra[1:])}
    return metrics | {"compile_s": sum(extra)} if compiled else metrics


def memory_metrics(samples: Samples, *, own_process: bool) -> dict[str, float | None]:
    """A worker starts at the level of a fresh process that has imported its runtime, so its peak is the whole need."""
    return {
        "peak_memory_mib": (samples.peak_bytes - samples.level_bytes) / MIB,
        "process_memory_mib": samples.peak_bytes / MIB if own_process else None,
    }
