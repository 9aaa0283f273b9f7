"""One job's line in the table. Verdicts and views read rows, whether a job ran here or was imported."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from runner.results import noise
from runner.results.columns import SETTINGS, is_hidden
from runner.results.metrics import METRICS
from runner.results.report import JOB_NAME, Report
from runner.results.stats.estimate import Z_95, Direction, Estimate
from runner.results.workload import Workload, is_work
from runner.schema.groups import UNKNOWN
from runner.status import Stage, Status

# The tolerance of float32. Answers that pass only a looser one are not called the same.
SAME = 1e-3
# An older report with fewer pairs of processes than this left the spread between them out of its interval.
_ENOUGH_PAIRS = 4


class Outdated(StrEnum):
    """The cells of the column `outdated`."""

    MEASURED_AGAIN = "measured again"
    OLDER_WEIGHTS = "older weights"
    OLDER_EXAMPLES = "older examples"
    RANDOM_WEIGHTS = "random weights"


@dataclass(frozen=True, eq=False)
class Row:
    """docs/results.md describes the columns. A figure is read by its metric's name: `row["latency_p50_ms"]`."""

    report: Report
    job: str
    status: Status
    stage: Stage | None
    error: str | None
    disturbed: bool
    checked: bool
    # What really ran or, for a job that ended early, what was asked for.
    model: str | None
    task: str | None
    scenario: str | None
    backend: str | None
    dtype: str | None
    quantization: str | None
    hardware: str | None
    threads: int | None
    batch_size: int | None
    sequence_length: int | None
    strategy: str | None
    new_tokens: int | None
    quantization_method: str | None
    compute_dtype: str | None
    examples: int | None
    ranks: int | None
    exporter: str | None
    source: str | None
    adapter: str | None
    weights: str | None
    baseline: str | None
    baseline_model: str | None
    # The columns that only some tables have: further config keys, versions, and the figures of imported files.
    others: Mapping[str, Any]
    # These depend on the other rows, so a table fills them in.
    score: float | None = None
    outdated: Outdated | None = None
    rank: int | None = None

    def __getitem__(self, metric: str) -> float | None:
        if metric not in METRICS:
            raise KeyError(metric)
        return self.report.metrics.get(metric)

    def get(self, column: str) -> Any:
        """For views that show whichever columns differ."""
        if column in METRICS:
            return self[column]
        return getattr(self, column) if column in _FIELDS else self.others.get(column)

    @property
    def run(self) -> int:
        """2 for a job's second measurement, and so on."""
        return self.others["run"]

    @property
    def folder(self) -> str | None:
        return self.others["folder"]

    @functools.cached_property
    def workload(self) -> Workload:
        keys = sorted(filter(is_work, self.others))
        others = tuple(
            (key, self.others[key]) for key in keys if self.others[key] not in (None, "{}", "auto", "poisson")
        )
        return Workload(self.scenario, self.sequence_length, self.new_tokens, self.strategy, others)

    @property
    def like_work(self) -> Hashable:
        """Equal for rows whose calls did the same work on the same hardware, whatever their model."""
        return self.hardware, self.processor, self.workload, self.batch_size

    @property
    def is_on_gpu(self) -> bool:
        return str(self.report.settings.get("hardware.device")).startswith("cuda")

    @property
    def processor(self) -> str | None:
        """The name of the CPU or GPU that did the work."""
        machine = self.report.machine
        if self.is_on_gpu:
            used = [gpu.get("name") for gpu in machine.get("used_gpus") or ()]
            return next((str(name) for name in (*used, *(machine.get("gpus") or ())) if name), None)
        return machine.get("cpu") or self.report.settings.get("machine.cpu")

    @property
    def is_load(self) -> bool:
        return self["requests_s"] is not None or self.scenario == "load"

    @property
    def generates(self) -> bool:
        return self["output_tokens_s"] is not None or self.scenario == "generation"

    @property
    def writes_whole_answers(self) -> bool:
        return self["answer_tokens_mean"] is not None

    @property
    def is_simulated(self) -> bool:
        """A simulated quantisation has right answers, but not the speed of a real one."""
        return self.quantization_method == "simulated"

    @property
    def is_rankable(self) -> bool:
        return self.status == Status.OK and not self.is_simulated and not self.disturbed

    @property
    def agreement(self) -> float | None:
        """The lower of those one at a time and under load."""
        return min((share for share in (self["agreement"], self["load_agreement"]) if share is not None), default=None)

    @property
    def has_the_same_numbers(self) -> bool:
        """As the original model, to within the rounding of float32."""
        is_close = self.largest_error is not None and self.largest_error <= SAME
        return is_close and not self.report.ran.get("approximates")

    @property
    def largest_error(self) -> float | None:
        """The largest relative error that any of its checks found."""
        if not self.checked or self["relative_error"] is None:
            return None
        return max(self[name] or 0 for name in ("relative_error", "dynamic_relative_error", "load_relative_error"))

    @property
    def keeps_the_precision(self) -> bool:
        """Whether it was asked to run the model's files as they are, or in float32."""
        settings = self.report.settings
        return settings.get("backend.quantization") == "none" and settings.get("backend.dtype") == "float32"

    @property
    def variant(self) -> Hashable:
        """Equal for rows that run the same weights in the same runtime."""
        return frozenset(item for item in self.report.settings.items() if item[0].startswith("backend."))

    @property
    def throughput(self) -> float | None:
        """In its `throughput_unit`."""
        if self.is_load:
            capacity = self["capacity_requests_s"]
            return self["requests_s"] if capacity is None else capacity
        if self.writes_whole_answers:  # A variant that writes more tokens is no faster for that.
            mean_ms = self["latency_mean_ms"] or 0
            rate = self["audio_seconds_s"] or self["throughput_samples_s"] or 0
            return rate * mean_ms / (mean_ms + (self["preprocess_p50_ms"] or 0)) if mean_ms else rate
        return self["output_tokens_s" if self.generates else "throughput_samples_s"]

    @property
    def throughput_unit(self) -> str:
        if self.is_load:
            return "requests/s"
        if self.writes_whole_answers:
            return "s of audio/s" if self["audio_seconds_s"] else "samples/s"
        return "tokens/s" if self.generates else "samples/s"

    @property
    def capacity(self) -> Estimate | None:
        value, low, high = self["capacity_requests_s"], self["capacity_low"], self["capacity_high"]
        return None if value is None or low is None or high is None else Estimate(value, low, high)

    @property
    def latency_ms(self) -> float | None:
        """The median. Some imported files have only a mean."""
        if self.is_load:
            return self["response_p50_ms"]
        return self["latency_p50_ms"] or self["latency_mean_ms"]

    @property
    def p95_column(self) -> str:
        if self.is_load:
            return "response_p95_ms"
        return "answer_p95_ms" if self["answer_p95_ms"] else "latency_p95_ms"

    @property
    def p95_ms(self) -> float | None:
        """From a record to its answer. Only the model's latency leaves out the preprocessing."""
        measured = self[self.p95_column]
        return self._with_preprocessing(measured) if self.p95_column == "latency_p95_ms" else measured

    @property
    def ttft_ms(self) -> float | None:
        """The p95. Older and imported rows have only the median."""
        if self.is_load:
            return self["ttft_p95_ms"]
        return self._with_preprocessing(self["ttft_alone_p95_ms"] or self["ttft_p50_ms"])

    def _with_preprocessing(self, ms: float | None) -> float | None:
        """A long text is slow in both steps, so their percentiles add up."""
        return ms and ms + (self["preprocess_p95_ms"] or self["preprocess_p50_ms"] or 0)

    @property
    def memory_mib(self) -> float | None:
        """What a deployment needs: on a GPU the device's memory, and otherwise the whole process's."""
        on_gpu = self["peak_device_memory_mib"] or self["peak_device_reserved_mib"]
        return on_gpu or self["process_memory_mib"] or (self["peak_memory_mib"] if self.source else None)

    @property
    def raw_speed(self) -> float | None:
        """Its throughput, or for an imported row without one, what its latency implies."""
        if (rate := self.throughput) and rate > 0:
            return rate
        latency = self.latency_ms or 0
        return (self.batch_size or 1) * (self.new_tokens or 1) * 1e3 / latency if latency > 0 else None

    @property
    def load_speed(self) -> float:
        """More is better. Rows that were sent a fixed rate all complete as much, so their p95 tells them apart."""
        if self["capacity_requests_s"] is not None or self.get("scenario.arrivals") == "closed":
            return self.throughput or 0.0
        p95_ms = self["response_p95_ms"]
        return 1e3 / p95_ms if p95_ms else 0.0

    @property
    def speedup(self) -> Estimate | None:
        """What its turns with a baseline gave. None if it was timed alone, as the baseline's own row is."""
        value, low, high = self["speedup"], self["speedup_low"], self["speedup_high"]
        if not (value and low and high and value > 0 and 0 < low <= high):
            return None
        measured, pairs = Estimate(value, low, high), self.report.baseline.get("pairs", 0)
        if "core_wait_share" not in self.report.metrics and 0 < pairs < _ENOUGH_PAIRS:
            return measured.widened(Z_95 * noise.PROCESS_SPREAD / math.sqrt(pairs))
        return measured

    @property
    def direction(self) -> Direction | None:
        """Faster or slower than its baseline, where the row shows that."""
        return self.speedup.direction if self.is_rankable and self.speedup else None


_FIELDS = {field.name for field in dataclasses.fields(Row)} - {"report", "others"}


def make_row(report: Report) -> Row:
    config, ran = report.settings, report.ran
    cells: dict[str, Any] = _what_ran(report)
    cells |= {
        "quantization_method": ran.get("quantization_method"),
        "compute_dtype": ran.get("kernel_dtype") or ran.get("dtype"),
        "examples": report.model.get("examples", {}).get("count"),
        "ranks": len(report.ranks) or None,
        "exporter": report.export.get("exporter"),
        "source": report.imported.get("source"),
        "adapter": report.model.get("adapter") or (ran.get("adapter") and f"{ran['adapter']}, not merged"),
        "weights": report.model.get("weights"),
        "baseline": config.get("baseline"),
        "baseline_model": config.get("baseline_model") or report.baseline.get("model"),
    }
    cells |= report.imported.get("cells", {})
    cells["outdated"] = Outdated(cells["outdated"]) if cells.get("outdated") in list(Outdated) else None
    was_compared = report.metrics.get("relative_error") is not None or report.status == Status.MISMATCH
    return Row(
        report,
        report.job,
        report.status,
        report.stage,
        report.error,
        report.disturbed,
        checked=was_compared and not report.imported,
        others=_other_columns(report),
        **cells,
    )


def _what_ran(report: Report) -> dict[str, Any]:
    """The columns of SETTINGS. What the runtime said replaces what was asked for."""
    config, ran = report.settings, report.ran
    cells = {column: config.get(key) for column, key in SETTINGS.items()}
    cells["task"] = report.model.get("task") or (None if cells["task"] == "auto" else cells["task"])
    cells["threads"] = ran.get("threads") or (None if cells["threads"] == -1 else cells["threads"])
    if ran.get("device") == UNKNOWN:
        cells["threads"] = None
    if ran.get("server") == "running already" and cells["hardware"] == "cpu":  # It may run anywhere.
        cells["hardware"] = UNKNOWN
    if cells["dtype"] != "auto":  # A GGUF file has its own.
        cells["dtype"] = ran.get("dtype") or cells["dtype"]
    if cells["quantization"] == "none":  # The model may have come quantised.
        cells["quantization"] = ran.get("quantization", "none")
    request = report.model.get("request", config.get("scenario.request"))
    if config.get("scenario.kind") == "load" and request != "generation":
        cells["new_tokens"] = None
    if report.metrics.get("answer_tokens_mean") is not None:
        cells["new_tokens"] = None
    if report.shapes or config.get("own_lengths"):
        cells["sequence_length"] = report.shapes.get("sequence_length")
    return cells


def _other_columns(report: Report) -> dict[str, Any]:
    config, idle = report.settings, report.config.get("idle_options") or ()
    others = {key: value for key, value in config.items() if not (key in _FIELDS or is_hidden(key) or key in idle)}
    others |= {f"versions.{name}": version for name, version in report.versions.items()}
    if report.machine:
        others["machine.cpu"] = report.machine.get("cpu")
    name = JOB_NAME.fullmatch(report.job)
    others["run"] = int(name["run"] or 1) if name else 1
    others |= report.imported.get("figures", {})
    others["folder"] = report.folder or others.get("folder")
    return others
