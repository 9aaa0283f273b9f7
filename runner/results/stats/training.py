"""The figures of training, from what was noted of each step. docs/training.md defines them."""

from runner.results.stats.samples import Round, noted_calls

_PHASES = ("forward", "backward", "optimizer")


def step_metrics(rounds: list[Round]) -> dict[str, float]:
    steps = [(seconds, note) for seconds, note in noted_calls(rounds) if "forward_s" in note]
    if not steps:
        return {}
    spent = {phase: sum(note[f"{phase}_s"] for _, note in steps) for phase in _PHASES}
    metrics = {f"{phase}_share": seconds / sum(spent.values()) for phase, seconds in spent.items()}
    whole = sum(seconds for seconds, _ in steps)
    # A step that accumulates gradients takes several batches.
    metrics["throughput_samples_s"] = sum(note["rows"] for _, note in steps) / whole
    if tokens := sum(note["tokens"] or 0 for _, note in steps):
        metrics["training_tokens_s"] = tokens / whole
    return metrics
