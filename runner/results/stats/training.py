"""The figures of training, from what was noted of each step. docs/training.md defines them."""

import math
from collections.abc import Sequence

from runner.results.stats.latency import THROUGHPUT
from runner.results.stats.samples import Round, noted_calls
from runner.schema.metric import Metric

TRAINING_RATE = Metric("training_tokens_s", "Training", "tokens/s", "higher")
FORWARD_SHARE = Metric("forward_share", "Share of the forward pass")
BACKWARD_SHARE = Metric("backward_share", "Share of the backward pass")
OPTIMIZER_SHARE = Metric("optimizer_share", "Share of the optimiser")
# As the runtime tells it.
TRAINABLE_PARAMETERS = Metric("trainable_parameters", "Trainable parameters", values="count")
FIRST_LOSS = Metric("first_loss", "First loss", values="signed")
LAST_LOSS = Metric("last_loss", "Last loss", values="signed")

# Each share, by the key under which a step notes the seconds of that phase.
_PHASES = {"forward_s": FORWARD_SHARE, "backward_s": BACKWARD_SHARE, "optimizer_s": OPTIMIZER_SHARE}


def step_metrics(rounds: list[Round]) -> dict[str, float]:
    steps = [(seconds, note) for seconds, note in noted_calls(rounds) if "forward_s" in note]
    if not steps:
        return {}
    spent = {share.name: sum(note[phase] for _, note in steps) for phase, share in _PHASES.items()}
    metrics = {name: seconds / sum(spent.values()) for name, seconds in spent.items()}
    whole = sum(seconds for seconds, _ in steps)
    # A step that accumulates gradients takes several batches.
    metrics[THROUGHPUT.name] = sum(note["rows"] for _, note in steps) / whole
    if tokens := sum(note["tokens"] or 0 for _, note in steps):
        metrics[TRAINING_RATE.name] = tokens / whole
    return metrics


def loss_metrics(losses: Sequence[float]) -> dict[str, float]:
    """JSON has no NaN, so a loss that is not finite is left out."""
    ends = {FIRST_LOSS.name: losses[0], LAST_LOSS.name: losses[-1]}
    return {name: loss for name, loss in ends.items() if math.isfinite(loss)}
