"""The figures of what comes before the timed calls: converting, loading and the first call."""

from collections.abc import Mapping, Sequence

from runner.results.stats.samples import Round, usual_seconds
from runner.schema.metric import Metric
from runner.schema.units import MIB

LOAD = Metric("load_s", "Load", "s", "lower")
EXPORT = Metric("export_s", "Export", "s", "lower")
OPTIMIZE = Metric("optimize_s", "Of that, optimising and quantising", "s", "lower")
EXPORT_SIZE = Metric("export_size_mib", "Size of the exported files", "MiB", "lower")
NODES = Metric("nodes", "Nodes in the graph", values="count")
FIRST_CALL = Metric("first_call_s", "First call", "s", "lower")
COMPILE = Metric("compile_s", "Compilation", "s", "lower", values="signed")


def export_metrics(stage_seconds: Sequence[float], size_bytes: int, operators: Mapping[str, int]) -> dict[str, float]:
    """The first stage converts. A second one optimises or quantises."""
    metrics = {EXPORT.name: sum(stage_seconds), EXPORT_SIZE.name: size_bytes / MIB}
    if len(stage_seconds) > 1:
        metrics[OPTIMIZE.name] = stage_seconds[-1]
    if operators:
        metrics[NODES.name] = sum(operators.values())
    return metrics


def first_call_metrics(
    first_calls: list[tuple[int, float]], rounds: list[Round], *, compiled: bool
) -> dict[str, float]:
    """`first_calls` holds the batch and time of each call that met a new shape. What they took extra is all counted."""
    usual = usual_seconds(rounds)
    extra = [max(seconds - usual.get(batch, seconds), 0.0) for batch, seconds in first_calls]
    metrics = {FIRST_CALL.name: first_calls[0][1] + sum(extra[1:])}
    if compiled:
        metrics[COMPILE.name] = sum(extra)
    return metrics
