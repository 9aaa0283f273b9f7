"""Each metric, declared once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: str = ""
    better: str | None = None  # lower or higher
    # From fewer timed calls than this, the figure is rough. The counts are MLPerf's.
    min_samples: int = 0
    # The column that counts them.
    counted_by: str = "samples"


@dataclass(frozen=True)
class Quality:
    """A figure of a task's own quality. It becomes a metric, and every view shows it where a row has it."""

    name: str
    label: str
    # In a sentence, and above a narrow column.
    word: str
    heading: str
    better: str = "higher"
    # The label of the same figure for the reference model, which is stored as reference_<name>.
    reference_label: str | None = None
    in_percent: bool = False

    def metrics(self) -> list[Metric]:
        metrics = [Metric(self.name, self.label, "", self.better)]
        if self.reference_label:
            metrics.append(Metric(f"reference_{self.name}", self.reference_label))
        return metrics


# The most telling first.
QUALITY = (
    Quality("f1", "F1", "F1", "F1", reference_label="Reference's F1"),
    Quality("accuracy", "Accuracy", "accuracy", "acc.", reference_label="Reference's accuracy", in_percent=True),
    Quality("ndcg_at_10", "nDCG at 10", "nDCG@10", "nDCG@10", reference_label="Reference's nDCG at 10"),
    Quality("wer", "Word error rate", "WER", "WER", "lower", "Reference's word error rate"),
    Quality("perplexity", "Perplexity", "perplexity", "perplexity", "lower", "Reference's perplexity"),
    Quality("cosine_mean", "Cosine with the reference, mean", "cosine", "cosine"),
)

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
        Metric("preprocess_p50_ms", "Tokenising or decoding one batch p50", "ms", "lower"),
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
        # Only in stored results: jobs no longer time it.
        Metric("yardstick_ms", "Yardstick", "ms"),
        Metric("core_wait_share", "Share of the time spent waiting for a core", "", "lower"),
        Metric("baseline_agreement", "Agreement with the baseline's model", "", "higher"),
        Metric("baseline_relative_error", "Relative error against the baseline's model", "", "lower"),
        Metric("max_abs_error", "Largest error", "", "lower"),
        Metric("relative_error", "Relative error", "", "lower"),
        Metric("dynamic_max_abs_error", "Largest error on the second shape", "", "lower"),
        Metric("dynamic_relative_error", "Relative error on the second shape", "", "lower"),
        Metric("agreement", "Agreement", "", "higher"),
        Metric("equal_tokens", "Equal tokens", "", "higher"),
        *(metric for quality in QUALITY for metric in quality.metrics()),
        Metric("cosine_min", "Cosine with the reference, least", "", "higher"),
        Metric("recall_at_10", "Recall at 10", "", "higher"),
        Metric("reference_recall_at_10", "Reference's recall at 10"),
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
        Metric("capacity_requests_s", "Capacity", "requests/s", "higher"),
        Metric("capacity_low", "Capacity, at least", "requests/s", "higher"),
        Metric("capacity_high", "Capacity, at most", "requests/s", "higher"),
        Metric("response_limit_ms", "Limit on response time", "ms"),
        Metric("requests", "Requests"),
        Metric("offered_requests_s", "Offered", "requests/s"),
        Metric("requests_s", "Completed", "requests/s", "higher"),
        Metric("goodput_requests_s", "Completed within the limits", "requests/s", "higher"),
        Metric("response_mean_ms", "Response time mean", "ms", "lower"),
        Metric("response_p50_ms", "Response time p50", "ms", "lower"),
        Metric("response_p95_ms", "Response time p95", "ms", "lower", 130, "requests"),
        Metric("response_p99_ms", "Response time p99", "ms", "lower", 662, "requests"),
        Metric("queue_p95_ms", "Time in the queue p95", "ms", "lower", 130, "requests"),
        Metric("ttft_p95_ms", "Time to first token under load p95", "ms", "lower", 130, "requests"),
        Metric("tpot_p95_ms", "Time per output token under load p95", "ms", "lower", 130, "requests"),
        Metric("failed_requests", "Failed or unfinished requests", "", "lower"),
        Metric("send_lag_p99_ms", "Lateness of the sender p99", "ms", "lower"),
        Metric("cost_per_million", "Cost of a million requests", "", "lower"),
        Metric("cost_per_million_tokens", "Cost of a million output tokens", "", "lower"),
        Metric("checked_requests", "Answers checked under load"),
        Metric("load_relative_error", "Relative error under load", "", "lower"),
        Metric("load_agreement", "Agreement under load", "", "higher"),
    )
}


def is_rough(name: str, metrics: Mapping[str, Any]) -> bool:
    if (metric := METRICS.get(name)) is None:
        return False
    return metrics.get(name) is not None and (metrics.get(metric.counted_by) or 0) < metric.min_samples
