"""The figures of how much room a model takes: its weights, and the memory that it needs to run or to be exported."""

from collections.abc import Iterable

from runner.codec import JsonObject
from runner.results.stats.samples import Samples
from runner.schema.metric import Metric
from runner.schema.units import MIB

QUANTIZED_SHARE = Metric("quantized_share", "Share of operators quantised")
WEIGHTS = Metric("weights_mib", "Size of the weights", "MiB", "lower")
PEAK_MEMORY = Metric("peak_memory_mib", "Peak memory", "MiB", "lower")
PROCESS_MEMORY = Metric("process_memory_mib", "Process memory", "MiB", "lower")
PEAK_DEVICE_MEMORY = Metric("peak_device_memory_mib", "Peak GPU memory", "MiB", "lower")
PEAK_DEVICE_ALLOCATED = Metric("peak_device_allocated_mib", "Peak GPU memory in tensors", "MiB", "lower")
PEAK_DEVICE_RESERVED = Metric("peak_device_reserved_mib", "Peak GPU memory reserved", "MiB", "lower")
EXPORT_PEAK_MEMORY = Metric("export_peak_memory_mib", "Export peak memory", "MiB", "lower")


def weight_metrics(ran: JsonObject, exported_bytes: int | None) -> dict[str, float]:
    """`ran` is what the runtime says that it did. It tells the size of a model that was not exported."""
    metrics = {}
    size = ran.get("weights_bytes") if exported_bytes is None else exported_bytes
    if size:
        metrics[WEIGHTS.name] = size / MIB
    if "quantized_operators" in ran:
        metrics[QUANTIZED_SHARE.name] = ran["quantized_operators"] / ran["weighted_operators"]
    return metrics


def memory_metrics(samples: Samples, *, is_inline: bool) -> dict[str, float | None]:
    """A worker starts at the level of a fresh process that has imported its runtime, so its peak is the whole need."""
    return {
        PEAK_MEMORY.name: (samples.peak_bytes - samples.level_bytes) / MIB,
        PROCESS_MEMORY.name: None if is_inline else samples.peak_bytes / MIB,
    }


def device_memory_metrics(ran: JsonObject, process_bytes: int) -> dict[str, float]:
    """`process_bytes` is the process's share of the GPU, as NVML tells it."""
    peaks = {
        PEAK_DEVICE_MEMORY.name: process_bytes,
        PEAK_DEVICE_ALLOCATED.name: ran.get("device_allocated_bytes"),
        PEAK_DEVICE_RESERVED.name: ran.get("device_reserved_bytes"),
    }
    return {name: size / MIB for name, size in peaks.items() if size}


def export_memory_metrics(stage_peak_bytes: Iterable[int]) -> dict[str, float]:
    return {EXPORT_PEAK_MEMORY.name: max(stage_peak_bytes) / MIB}
