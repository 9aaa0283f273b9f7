"""The figures of generation, from what was noted of each call. docs/engines.md defines them."""

import numpy as np

from runner.codec import JsonObject
from runner.results.stats.samples import Round, noted_calls

ONE_TOKEN_CALL = "one-token call"


def token_metrics(rounds: list[Round]) -> JsonObject:
    calls = [(seconds, note) for seconds, note in noted_calls(rounds) if "new_tokens" in note]
    if not calls:
        return {}
    whole = np.array([seconds for seconds, _ in calls])
    first, rows, new = (np.array([note[key] for _, note in calls]) for key in ("first_token_s", "rows", "new_tokens"))
    observed = "gaps_s" in calls[0][1]
    metrics: JsonObject = {
        "ttft_p50_ms": float(np.median(first)) * 1e3,
        "ttft_source": "the loop" if observed else ONE_TOKEN_CALL,
        "output_tokens_s": float((rows * new).sum() / whole.sum()),
    }
    if prompt_tokens := sum(note["prompt_tokens"] or 0 for _, note in calls):
        metrics["prefill_tokens_s"] = prompt_tokens / float(first.sum())
    # On a noisy machine a one-token call can outlast a whole generation of very few tokens.
    if new.min() > 1 and min(np.median(whole - first), (whole - first).sum()) > 0:
        metrics["tpot_p50_ms"] = float(np.median((whole - first) / (new - 1))) * 1e3
        metrics["decode_tokens_s"] = float((rows * (new - 1)).sum() / (whole - first).sum())
        if observed:
            metrics["itl_p99_ms"] = float(np.percentile([gap for _, note in calls for gap in note["gaps_s"]], 99)) * 1e3
    return metrics
