"""The figures of generation, from what was noted of each call. docs/engines.md defines them."""

import numpy as np

from runner.codec import JsonObject
from runner.results.stats.samples import Round, noted_calls
from runner.schema.metric import Metric

TTFT_P50 = Metric("ttft_p50_ms", "Time to first token p50", "ms", "lower")
TTFT_ALONE_P95 = Metric("ttft_alone_p95_ms", "Time to first token p95, one call at a time", "ms", "lower")
TPOT_P50 = Metric("tpot_p50_ms", "Time per output token p50", "ms", "lower")
ITL_P99 = Metric("itl_p99_ms", "Gap between tokens p99", "ms", "lower")
PREFILL_RATE = Metric("prefill_tokens_s", "Prefill", "tokens/s", "higher")
DECODE_RATE = Metric("decode_tokens_s", "Decode", "tokens/s", "higher")
OUTPUT_RATE = Metric("output_tokens_s", "Output", "tokens/s", "higher")
TTFT_SOURCE = Metric("ttft_source", "First token timed by")

ONE_TOKEN_CALL = "one-token call"


def token_metrics(rounds: list[Round]) -> JsonObject:
    calls = [(seconds, note) for seconds, note in noted_calls(rounds) if "new_tokens" in note]
    if not calls:
        return {}
    notes = [note for _, note in calls]
    whole_s = np.array([seconds for seconds, _ in calls])
    first_s = np.array([note["first_token_s"] for note in notes])
    rows = np.array([note["rows"] for note in notes])
    new_tokens = np.array([note["new_tokens"] for note in notes])
    saw_each_token = "gaps_s" in notes[0]
    metrics: JsonObject = {
        TTFT_P50.name: float(np.median(first_s)) * 1e3,
        TTFT_ALONE_P95.name: float(np.percentile(first_s, 95)) * 1e3,
        TTFT_SOURCE.name: "the loop" if saw_each_token else ONE_TOKEN_CALL,
        OUTPUT_RATE.name: float((rows * new_tokens).sum() / whole_s.sum()),
    }
    if prompt_tokens := sum(note["prompt_tokens"] or 0 for note in notes):
        metrics[PREFILL_RATE.name] = prompt_tokens / float(first_s.sum())
    # On a noisy machine a one-token call can outlast a whole generation of very few tokens.
    decode_s = whole_s - first_s
    if new_tokens.min() > 1 and np.median(decode_s) > 0 and decode_s.sum() > 0:
        metrics[TPOT_P50.name] = float(np.median(decode_s / (new_tokens - 1))) * 1e3
        metrics[DECODE_RATE.name] = float((rows * (new_tokens - 1)).sum() / decode_s.sum())
        if saw_each_token:
            gaps_s = [gap for note in notes for gap in note["gaps_s"]]
            metrics[ITL_P99.name] = float(np.percentile(gaps_s, 99)) * 1e3
    return metrics
