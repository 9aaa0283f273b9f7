"""Which rows did like work, so that their figures may be compared, and which figures that takes."""

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass

from runner.results.report import Report, Row
from runner.results.stats.estimate import PAIR_SPREAD, Z_95, Estimate, verdict
from runner.results.table import FEW_PAIRS
from runner.status import Status

# The tolerance of float32. Answers that pass only a looser one are not called the same.
SAME = 1e-3
# An agreement below this is pointed out, where the user has set no limit on it.
CLOSE_AGREEMENT = 0.99
_SHAPES = "scenario.input_shapes."
TRAFFIC = tuple(
    f"scenario.{name}" for name in ("rate", "arrivals", "concurrency", "max_p95_ms", "max_ttft_ms", "max_tpot_ms")
)
# Options that change what one call computes, beside the shapes.
_WORK = (
    "inputs",
    "max_examples",
    "columns.",
    "chat_template",
    "forward_kwargs.",
    "scenario.generate_kwargs.",
    "scenario.training_arguments.",
    "scenario.num_beams",
    "scenario.min_sequence_length",
    "scenario.pad_to_multiple_of",
    "backend.peft_",
    *TRAFFIC,
    _SHAPES,
)
_OWN_COLUMNS = (f"{_SHAPES}batch_size", f"{_SHAPES}sequence_length")


@dataclass(frozen=True)
class Workload:
    """What each example in a batch is put through."""

    scenario: str | None
    length: int | None
    new_tokens: int | None
    strategy: str | None
    others: tuple[tuple[str, object], ...]

    def describe(self, batch_size: int | None = None, *, strategy: bool = True) -> str:
        parts = [
            self.scenario,
            batch_size and f"batch {batch_size}",
            self.length and f"length {self.length}",
            self.new_tokens and f"{self.new_tokens} new tokens",
            strategy and self.strategy,
            *(
                f"{key.rpartition('.')[2]} {str(value).removesuffix('.0') if key in TRAFFIC else value}"
                for key, value in self.others
                if strategy or "beams" not in key
            ),
        ]
        return ", ".join(str(part) for part in parts if part) or "workload not stated"


def workload(row: Row) -> Workload:
    others = tuple((key, row[key]) for key in _work_keys(tuple(row)) if row[key] not in (None, "{}", "auto", "poisson"))
    return Workload(row["scenario"], row["sequence_length"], row["new_tokens"], row["strategy"], others)


def workload_of(report: Report) -> Workload:
    """Its row's, worked out once."""
    if (known := report.derived.get("workload")) is None:
        known = report.derived["workload"] = workload(report.row)
    return known


def is_work(key: str) -> bool:
    return key.startswith(_WORK) and key not in _OWN_COLUMNS


@functools.cache
def _work_keys(keys: tuple[str, ...]) -> list[str]:
    return sorted(filter(is_work, keys))


def is_on_gpu(report: Report) -> bool:
    return str(report.settings.get("hardware.device")).startswith("cuda")


def machine_of(report: Report) -> str | None:
    """The processor that did the work."""
    machine = report.machine
    if is_on_gpu(report):
        used = [gpu.get("name") for gpu in machine.get("used_gpus") or ()]
        return next((str(name) for name in (*used, *(machine.get("gpus") or ())) if name), None)
    return machine.get("cpu") or report.settings.get("machine.cpu")


def like_work(report: Report) -> Hashable:
    """Equal for rows whose calls did the same work on the same hardware, whatever their model."""
    row = report.row
    return row["hardware"], machine_of(report), workload_of(report), row["batch_size"]


def is_load(row: Row) -> bool:
    return row["requests_s"] is not None or row["scenario"] == "load"


def load_speed(row: Row) -> float:
    """More is better. Rows that were sent a fixed rate all complete as much, so their p95 tells them apart."""
    if row["capacity_requests_s"] is not None or row.get("scenario.arrivals") == "closed":
        return throughput(row)[0] or 0.0
    return 1e3 / p95_ms if (p95_ms := row["response_p95_ms"]) else 0.0


def p95_column(row: Row) -> str:
    return "response_p95_ms" if is_load(row) else "latency_p95_ms"


def generates(row: Row) -> bool:
    return row["output_tokens_s"] is not None or row["scenario"] == "generation"


def agreement_of(row: Row) -> float | None:
    """The lower of those one at a time and under load."""
    return min((own for own in (row["agreement"], row["load_agreement"]) if own is not None), default=None)


def throughput(row: Row) -> tuple[float | None, str]:
    """Its rate, and its unit."""
    if is_load(row):
        return row["requests_s"] if (capacity := row["capacity_requests_s"]) is None else capacity, "requests/s"
    if generates(row):
        return row["output_tokens_s"], "tokens/s"
    return row["throughput_samples_s"], "samples/s"


def latency_ms(row: Row) -> float | None:
    """The median. Some imported files have only a mean."""
    if is_load(row):
        return row["response_p50_ms"]
    return row["latency_p50_ms"] or row["latency_mean_ms"]


def memory_mib(row: Row) -> float | None:
    """What a deployment needs: on a GPU the device's memory, and otherwise the whole process's."""
    on_gpu = row["peak_device_memory_mib"] or row["peak_device_reserved_mib"]
    return on_gpu or row["process_memory_mib"] or (row["peak_memory_mib"] if row["source"] else None)


def raw_speed(row: Row) -> float | None:
    """Its throughput, or for an imported row without one, what its latency implies."""
    if (rate := throughput(row)[0]) and rate > 0:
        return rate
    latency = latency_ms(row) or 0
    return (row["batch_size"] or 1) * (row["new_tokens"] or 1) * 1e3 / latency if latency > 0 else None


def speedup_of(row: Row) -> Estimate | None:
    """What its turns with a baseline gave. None if it was timed alone, as the baseline's own row is."""
    value, low, high = row["speedup"], row["speedup_low"], row["speedup_high"]
    if not (value and low and high and value > 0 and 0 < low <= high):
        return None
    measured = Estimate(value, low, high)
    return measured.widened(Z_95 * PAIR_SPREAD / math.sqrt(pairs)) if (pairs := row[FEW_PAIRS]) else measured


def direction(row: Row) -> str | None:
    """Faster or slower than its baseline, where the row shows that."""
    speedup = speedup_of(row) if is_rankable(row) else None
    return verdict(speedup.low, speedup.high) if speedup else None


def is_rankable(row: Row) -> bool:
    """A simulated quantisation has right answers, but not the speed of a real one. Nor has a disturbed row."""
    return row["status"] == Status.OK and row["quantization_method"] != "simulated" and not row["disturbed"]
