"""One row a job: what summary.csv holds, and what every view is built from."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.results.metrics import METRICS
from runner.results.report import JOB_NAME, Report, Row
from runner.schema.groups import UNKNOWN
from runner.schema.launchers import SlurmOptions
from runner.schema.option import walk
from runner.schema.root import NOT_SETTINGS, Config
from runner.status import Status

# Column: the config key that it shows.
SETTINGS = {
    "model": "model",
    "task": "task",
    "scenario": "scenario.name",
    "backend": "backend.name",
    "dtype": "backend.dtype",
    "quantization": "backend.quantization",
    "hardware": "hardware.name",
    "threads": "hardware.threads",
    "batch_size": "scenario.input_shapes.batch_size",
    "sequence_length": "scenario.input_shapes.sequence_length",
    "strategy": "scenario.strategy",
    "new_tokens": "scenario.new_tokens",
}
OUTCOME = ("status", "stage", "error", "warnings")
# Whether a row counts, and its place. runner.results.verdicts.ranking fills in the last two.
STANDING = ("disturbed", "outdated", "rank")
LABELS = (
    "quantization_method",
    "compute_dtype",
    "examples",
    "ranks",
    "exporter",
    "checked",
    "source",
    "adapter",
    "weights",
    "baseline",
)
# These are columns only where a row has them.
_OCCASIONAL = ("strategy", "new_tokens", "score", "baseline_model", "dropped")
# No column: the pairs of processes behind an older report's interval, if it leaves out the spread between them.
FEW_PAIRS = "few_pairs"
_ENOUGH_PAIRS = 4
_FIXED = {"job", FEW_PAIRS, *_OCCASIONAL, *SETTINGS, *OUTCOME, *METRICS, *STANDING, *LABELS}
_BLANK = dict.fromkeys(_FIXED)
FREE_FORM = re.compile(r"_(kwargs|config|options|arguments)\.|^(tag|experiment)$|^(meta|env)\.")
# Like work together, by what was asked for, whatever order the jobs ran in and however they ended.
_ORDER = (
    "model",
    "scenario",
    "hardware",
    "threads",
    "sequence_length",
    "batch_size",
    "new_tokens",
    "strategy",
    "backend",
)


@dataclass
class Table:
    reports: list[Report]
    rows: list[Row]
    # The keys beyond SETTINGS that differ between the rows, and the user's own labels.
    other_keys: list[str]
    # Figures of imported files, by their own names.
    imported_figures: list[str] = field(default_factory=list)
    # What views and decisions have derived from it, so that the next one need not.
    derived: dict[str, Any] = field(default_factory=dict, repr=False)
    # The quality scores that it was given, by the model's name in lower case.
    scores: Mapping[str, float] = field(default_factory=dict, repr=False)

    @functools.cached_property
    def columns(self) -> list[str]:
        always = [key for key in SETTINGS if key not in _OCCASIONAL]
        occasional = [key for key in _OCCASIONAL if self.has(key)]
        fixed = ["job", *always, *OUTCOME, *METRICS, *STANDING, *occasional, *LABELS]
        return [*fixed, *self.other_keys, *self.imported_figures]

    def has(self, column: str) -> bool:
        return any(row.get(column) is not None for row in self.rows)


def build_table(reports: Iterable[Report], scores: Mapping[str, float] | None = None) -> Table:
    """`scores` are by the model's name in lower case."""
    listed = list(reports)
    for report in listed:
        report.row["folder"] = report.folder or report.row.get("folder")
        report.row["score"] = _score(report, scores or {})
    figures = list(dict.fromkeys(name for report in listed for name in report.imported.get("figures", ())))
    others = _differing([report.row for report in listed], _FIXED.union(figures))
    ordered = sorted(listed, key=_sort_key(listed, others))
    return Table(ordered, [report.row for report in ordered], others, figures, scores=scores or {})


def make_row(report: Report) -> Row:
    config, ran = report.settings, report.ran
    row: Row = _BLANK | {column: config.get(key) for column, key in SETTINGS.items()}
    row["job"] = report.job
    row["task"] = report.model.get("task") or (None if row["task"] == "auto" else row["task"])
    row["threads"] = ran.get("threads") or (None if row["threads"] == -1 else row["threads"])
    if ran.get("device") == UNKNOWN:
        row["threads"] = None
    if ran.get("server") == "running already" and row["hardware"] == "cpu":  # It may run anywhere.
        row["hardware"] = UNKNOWN
    if row["dtype"] != "auto":  # A GGUF file has its own.
        row["dtype"] = ran.get("dtype") or row["dtype"]
    if (
        config.get("scenario.kind") == "load"
        and report.model.get("request", config.get("scenario.request")) != "generation"
    ):
        row["new_tokens"] = None
    if report.shapes or config.get("own_lengths"):
        row["sequence_length"] = report.shapes.get("sequence_length")
    row |= {"status": str(report.status), "stage": report.stage and str(report.stage), "error": report.error}
    row["warnings"] = " | ".join(map(str, report.warnings)) or None
    row |= {name: value for name, value in report.metrics.items() if name in METRICS}
    row |= {"weights": report.model.get("weights"), "baseline": config.get("baseline")}
    row["adapter"] = report.model.get("adapter") or (ran.get("adapter") and f"{ran['adapter']}, not merged")
    if row["quantization"] == "none":  # The model may have come quantised.
        row["quantization"] = ran.get("quantization", "none")
    row["quantization_method"] = ran.get("quantization_method")
    row["compute_dtype"] = ran.get("kernel_dtype") or ran.get("dtype")
    row["examples"] = report.model.get("examples", {}).get("count")
    row["disturbed"], row["dropped"] = report.disturbed, report.race.get("dropped")
    if "core_wait_share" not in report.metrics and 0 < report.baseline.get("pairs", 0) < _ENOUGH_PAIRS:
        row[FEW_PAIRS] = report.baseline["pairs"]
    row["ranks"] = len(report.ranks) or None
    row["exporter"] = report.export.get("exporter")
    row["checked"] = not report.imported and (row["relative_error"] is not None or report.status == Status.MISMATCH)
    row |= {key: config[key] for key in _shown(tuple(config), tuple(report.config.get("idle_options") or ()))}
    row["baseline_model"] = config.get("baseline_model") or report.baseline.get("model")
    row |= {f"versions.{name}": version for name, version in report.versions.items()}
    if report.machine:
        row["machine.cpu"] = report.machine.get("cpu")
    name = JOB_NAME.fullmatch(report.job)
    row["run"] = int(name["run"] or 1) if name else 1
    if report.imported:
        row |= {"source": report.imported["source"], **report.imported.get("cells", {})}
        row |= report.imported.get("figures", {})
    return row


def _score(report: Report, scores: Mapping[str, float]) -> float | None:
    """The accuracy that was measured, in percent. A given score is the original model's, so it comes second."""
    if (accuracy := report.row["accuracy"]) is not None:
        return round(100 * accuracy, 10)
    for name in (report.row["model"], report.settings.get("reference")) if scores else ():
        if (score := scores.get(str(name).casefold())) is not None:
            return score
    return report.imported.get("cells", {}).get("score")


def _differing(rows: list[Row], fixed: set[str]) -> list[str]:
    """An option that only some backends have does not differ for that alone. A free-form key does."""
    layouts: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        layouts.setdefault(tuple(row), []).append(row)
    values: dict[str, set[object]] = {}
    for keys, alike in layouts.items():
        for key, column in zip(keys, zip(*(row.values() for row in alike), strict=True), strict=True):
            if key not in fixed:
                values.setdefault(key, set()).update(column)
    for key, seen in values.items():
        if FREE_FORM.search(key) and any(key not in keys for keys in layouts):
            seen.add(None)
    for key in ("tag", "folder"):
        if None in values.get(key, ()):
            values[key] = {value or None for value in values[key]} if key == "tag" else values[key] - {None}
    return [key for key, seen in values.items() if len(seen) > 1 or key.startswith("meta.")]


def _sort_key(reports: list[Report], others: list[str]) -> Any:
    asked = [key for key in others if not key.startswith(("versions.", "machine.")) and key not in ("run", "folder")]
    keys = [*map(SETTINGS.__getitem__, _ORDER), "backend.quantization", *asked, "backend.dtype", "baseline"]
    keys.append("baseline_model")
    places = []
    for key in keys:
        column = [report.settings.get(key) for report in reports]
        if len(values := set(column)) > 1:
            rank = {value: place for place, value in enumerate(sorted(values, key=_comparable))}
            places.append([rank[value] for value in column])
    order = dict(
        zip(map(id, reports), zip(*places, (report.row["run"] for report in reports), strict=True), strict=True)
    )
    return lambda report: order[id(report)]


def _comparable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, "" if value == "none" else str(value))


@functools.cache
def _shown(keys: tuple[str, ...], idle: tuple[str, ...]) -> list[str]:
    return [key for key in keys if not is_hidden(key) and key not in idle]


@functools.cache
def is_hidden(key: str) -> bool:
    """Keys that have a column under another name, follow from a preset's name, or cannot change a result."""
    unimportant = [key for key, _, rules in walk(Config(launcher=SlurmOptions())) if not rules.identity]
    implied = ("backend.runtime", "scenario.kind", "launcher.kind", "hardware.expects", *NOT_SETTINGS)
    return any(f"{key}.".startswith(f"{other}.") for other in (*SETTINGS.values(), *implied, *unimportant))
