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
# Only a job that writes whole answers has these.
ANSWER_TOKENS = Metric("answer_tokens_mean", "Tokens in an answer, mean")
AUDIO_RATE = Metric("audio_seconds_s", "Audio transcribed", "s/s", "higher")
TTFT_SOURCE = Metric("ttft_source", "First token timed by")

ONE_TOKEN_CALL = "one-token call"
# A call notes one of these: the tokens that it was made to generate, or the mean length of its whole answers.
_COUNTS = {"new_tokens", "answer_tokens"}


def token_metrics(rounds: list[Round]) -> JsonObject:
    calls = [(seconds, note) for seconds, note in noted_calls(rounds) if note.keys() & _COUNTS]
    if not calls:
        return {}
    notes = [note for _, note in calls]
    whole_s = np.array([seconds for seconds, _ in calls])
    rows = np.array([note["rows"] for note in notes])
    new_tokens = np.array([note.get("answer_tokens", note.get("new_tokens")) for note in notes])
    metrics: JsonObject = {OUTPUT_RATE.name: float((rows * new_tokens).sum() / whole_s.sum())}
    if "answer_tokens" in notes[0]:
        metrics[ANSWER_TOKENS.name] = float(new_tokens.mean())
    if "audio_s" in notes[0]:
        metrics[AUDIO_RATE.name] = sum(note["audio_s"] for note in notes) / float(whole_s.sum())
    if "first_token_s" not in notes[0]:
        return metrics
    first_s, saw_each_token = np.array([note["first_token_s"] for note in notes]), "gaps_s" in notes[0]
    metrics |= {
        TTFT_P50.name: float(np.median(first_s)) * 1e3,
        TTFT_ALONE_P95.name: float(np.percentile(first_s, 95)) * 1e3,
        TTFT_SOURCE.name: "the loop" if saw_each_token else ONE_TOKEN_CALL,
    }
    if prompt_tokens := sum(note["prompt_tokens"] or 0 for note in notes):
        metrics[PREFILL_RATE.name] = prompt_tokens / float(first_s.sum())
    # On a noisy machine a one-token call can outlast a whole generation of very few tokens.
    goes_on = new_tokens > 1
    decode_s, rows, new_tokens = (whole_s - first_s)[goes_on], rows[goes_on], new_tokens[goes_on]
    if goes_on.any() and np.median(decode_s) > 0 and decode_s.sum() > 0:
        metrics[TPOT_P50.name] = float(np.median(decode_s / (new_tokens - 1))) * 1e3
        metrics[DECODE_RATE.name] = float((rows * (new_tokens - 1)).sum() / decode_s.sum())
        if gaps_s := [gap for note in notes for gap in note.get("gaps_s", ())]:
            metrics[ITL_P99.name] = float(np.percentile(gaps_s, 99)) * 1e3
    return metrics
