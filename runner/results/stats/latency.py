"""The figures that every job has, from its timed calls."""

import numpy as np

from runner.results.stats.samples import Round, Samples, all_seconds, noted_calls, usual_seconds
from runner.schema.metric import Metric

LATENCY_P50 = Metric("latency_p50_ms", "Latency p50", "ms", "lower")
LATENCY_P90 = Metric("latency_p90_ms", "Latency p90", "ms", "lower", min_samples=64)
LATENCY_P95 = Metric("latency_p95_ms", "Latency p95", "ms", "lower", min_samples=130)
LATENCY_P99 = Metric("latency_p99_ms", "Latency p99", "ms", "lower", min_samples=662)
LATENCY_MEAN = Metric("latency_mean_ms", "Latency mean", "ms", "lower")
SAMPLES = Metric("samples", "Timed calls", values="count")
DRIFT = Metric("drift", "Drift within the job", "", "lower", values="signed")
THROUGHPUT = Metric("throughput_samples_s", "Throughput", "samples/s", "higher")
# In scenario=pipeline, where the latencies above count only the time during which the model ran.
ANSWER_P50 = Metric("answer_p50_ms", "From records to answers p50", "ms", "lower")
ANSWER_P95 = Metric("answer_p95_ms", "From records to answers p95", "ms", "lower", min_samples=130)
# Timed once, while the user's examples are prepared.
PREPROCESS_P50 = Metric("preprocess_p50_ms", "Tokenising or decoding one batch p50", "ms", "lower")
PREPROCESS_P95 = Metric("preprocess_p95_ms", "Tokenising or decoding one batch p95", "ms", "lower")

# The key under which such a call notes that time.
MODEL_SECONDS = "model_s"
_PARTS = 5


def latency_metrics(samples: Samples, batch_size: int) -> dict[str, float]:
    whole, seconds = np.array(all_seconds(samples.job)), np.array(model_seconds(samples.job))
    metrics = {
        LATENCY_P50.name: float(np.percentile(seconds, 50)) * 1e3,
        LATENCY_P90.name: float(np.percentile(seconds, 90)) * 1e3,
        LATENCY_P95.name: float(np.percentile(seconds, 95)) * 1e3,
        LATENCY_P99.name: float(np.percentile(seconds, 99)) * 1e3,
        LATENCY_MEAN.name: float(seconds.mean()) * 1e3,
        SAMPLES.name: len(seconds),
        THROUGHPUT.name: batch_size * len(seconds) / float(whole.sum()),
    }
    if any(MODEL_SECONDS in note for _, note in noted_calls(samples.job)):
        metrics[ANSWER_P50.name] = float(np.percentile(whole, 50)) * 1e3
        metrics[ANSWER_P95.name] = float(np.percentile(whole, 95)) * 1e3
    return metrics


def model_seconds(rounds: list[Round]) -> list[float]:
    noted = [note[MODEL_SECONDS] for _, note in noted_calls(rounds) if MODEL_SECONDS in note]
    return noted or all_seconds(rounds)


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
