"""The short form of a table, which the terminal and summary.md share: what differs, the main figures, and notes."""

from collections.abc import Container
from dataclasses import dataclass

from runner.results.metrics import QUALITY
from runner.results.row import Row
from runner.results.table import Table
from runner.status import Status
from runner.views import notes, text
from runner.views.keys import differing_keys, heading

# How each is written in the title, where all rows share it.
_SHOWN_WHEN_COMMON = {
    "model": "{}",
    "task": "{}",
    "hardware": "{}",
    "ranks": "{} ranks",
    "threads": "threads {}",
    "batch_size": "batch {}",
    "sequence_length": "length {}",
    "scenario.min_sequence_length": "shortest {}",
    "new_tokens": "{} new tokens",
    "strategy": "{}",
    "examples": "{} examples",
    "dtype": "{}",
    "tag": "tag {}",
}
_PRECISION = "precision"
_EXPORT_FIGURES = {
    "export s": "export_s",
    "compile s": "compile_s",
    "export MiB": "export_peak_memory_mib",
    "file MiB": "export_size_mib",
    "nodes": "nodes",
    "p50 ms": "latency_p50_ms",
    "speed-up (95%)": "speedup",
}


@dataclass
class Overview:
    title: str
    # Headings of the settings that differ, then of the figures; each line of `cells` has both.
    settings: list[str]
    figures: list[str]
    # What each of those columns holds, by its name in summary.csv.
    keys: list[str]
    cells: list[list[str]]
    statuses: list[str]
    findings: list[str]
    failures: list[str]
    warnings: list[str]
    legend: list[str]


def overview(table: Table, *, in_brief: bool = False, tied: Container[Row] = ()) -> Overview:
    """`in_brief` keeps only the notes that could change the decision. `tied` rows share the first place."""
    rows = table.rows
    keys = _with_precision(differing_keys(table))
    exports = all(row.report.kind == "export" for row in table.rows)
    figures = _figures(rows, exports=exports)
    cells = [[_setting(row, key) for key in keys] + [_figure(row, name) for name in figures.values()] for row in rows]
    legend = () if in_brief else notes.legend(rows, figures.values())
    # A suite's funnel groups its failures by cause.
    is_a_suite = exports and "model" in keys
    return Overview(
        title=_title(rows, keys),
        settings=[heading(key, keys) for key in keys],
        figures=list(figures),
        keys=[*keys, *figures.values()],
        cells=cells,
        statuses=[row.status for row in rows],
        findings=list(notes.findings(table, in_brief=in_brief)),
        failures=[] if is_a_suite else list(notes.failures(rows)),
        warnings=list(notes.weighty_warnings(table.rows, tied) if in_brief else notes.warnings(table.rows)),
        legend=[*legend, *notes.marks(rows, keys), *notes.pointers(table.rows)],
    )


def _with_precision(keys: list[str]) -> list[str]:
    """One column stands for the dtype and the quantisation, so that an int8 row never reads float32."""
    if "quantization" not in keys:
        return keys
    return [_PRECISION if key == "quantization" else key for key in keys if key != "dtype"]


def _figures(rows: list[Row], *, exports: bool) -> dict[str, str]:
    figures = {
        "p50 ms": "latency_p50_ms",
        "p95 ms": "latency_p95_ms",
        "mean ms": "latency_mean_ms",
        "samples/s": "throughput_samples_s",
        "TTFT ms": "ttft_p50_ms",
        "TPOT ms": "tpot_p50_ms",
        "tokens/s": "output_tokens_s",
        "audio s/s": "audio_seconds_s",
        "train tokens/s": "training_tokens_s",
        "last loss": "last_loss",
        "base ms": "baseline_latency_p50_ms",
        "speed-up (95%)": "speedup",
        "peak MiB": "peak_memory_mib",
        "total MiB": "process_memory_mib",
        "GPU MiB": "peak_device_memory_mib",
        "size MiB": "weights_mib",
        "J/call": "energy_j",
        "agree": "agreement",
        **{figure.heading: figure.name for figure in QUALITY},
        "score": "score",
    }
    if len({(row.dtype, row.quantization) for row in rows} | {("float32", "none")}) == 1:
        del figures["size MiB"]
        if not any(row.examples for row in rows):
            del figures["agree"]
    if not any(row["cosine_mean"] and text.quality(row) for row in rows):
        del figures["cosine"]
    if all(row["latency_p50_ms"] is not None for row in rows if row["latency_mean_ms"]):
        del figures["mean ms"]
    timed = [row for row in rows if row["throughput_samples_s"]]
    if timed and all(row["audio_seconds_s"] for row in timed):
        del figures["tokens/s"], figures["samples/s"]
    elif all(row["output_tokens_s"] is not None and not row.writes_whole_answers for row in timed):
        del figures["p95 ms"], figures["samples/s"]
    if all(row["accuracy"] is not None for row in rows if row.score is not None):
        del figures["score"]
    if all(row["speedup_low"] is None for row in rows):
        del figures["base ms"]
    if exports:
        figures = _EXPORT_FIGURES
    if any(row.is_load for row in rows):
        figures = _under_load(rows, figures)
    present = {label: name for label, name in figures.items() if any(row.get(name) is not None for row in rows)}
    # A rank says something only where a row has others to be ranked against.
    if _has_rivals(rows):
        present["rank"] = "rank"
    return {**present, "answers" if present else "status": "status"}


def _under_load(rows: list[Row], figures: dict[str, str]) -> dict[str, str]:
    """Beside other rows, the columns of single calls stay, and those under load get longer names."""
    loaded = {"capacity /s (95%)": "capacity_requests_s"}
    if any(row["requests_s"] and row["capacity_requests_s"] is None for row in rows):
        loaded["done /s"] = "requests_s"
    if not all(row.is_load for row in rows):
        return loaded | {"load p95 ms": "response_p95_ms"} | figures
    if any(row["ttft_p95_ms"] for row in rows):
        loaded |= {"whole p95": "response_p95_ms", "TTFT p95": "ttft_p95_ms", "TPOT p95": "tpot_p95_ms"}
        figures = {label: name for label, name in figures.items() if name != "perplexity"}
    else:
        loaded |= {f"p{share} ms": f"response_p{share}_ms" for share in (50, 95, 99)}
    if any(row["capacity_requests_s"] is not None and not row.get("scenario.max_p95_ms") for row in rows):
        loaded["limit ms"] = "response_limit_ms"
    names = list(figures)
    return (
        loaded
        | {"cost /million": "cost_per_million"}
        | {name: figures[name] for name in names[names.index("total MiB") :]}
    )


def _has_rivals(rows: list[Row]) -> bool:
    works = [(row.model, row.hardware, row.batch_size, row.workload) for row in rows if row.status == Status.OK]
    return len(set(works)) < len(works)


def _figure(row: Row, name: str) -> str:
    if name == "capacity_requests_s":
        return text.capacity(row)
    if name == "speedup":
        return text.speedup(row)
    return text.answers(row, with_figure=False) if name == "status" else text.metric(row, name)


def _setting(row: Row, key: str) -> str:
    if key in ("dtype", _PRECISION):
        return text.precision(row)
    return text.plain(row.get(key)) + ("*" if key == "model" and text.is_random(row) else "")


def _title(rows: list[Row], keys: list[str]) -> str:
    parts = []
    for key, form in _SHOWN_WHEN_COMMON.items():
        if key == "batch_size" and all(row.is_load for row in rows):
            parts.append(_traffic(rows))
            continue
        if key == "dtype" and _PRECISION in keys:
            continue
        values = set(map(text.plain, {row.get(key) for row in rows})) - {""}
        if key not in keys and len(values) == 1 and ("scenario" not in keys or all(row.get(key) for row in rows)):
            value = values.pop()
            if (
                key == "model"
                and (weights := {row.weights for row in rows if text.is_random(row)})
                and "no_weights" not in keys
            ):
                value += f" ({weights.pop()} weights)"
            parts.append("precision unknown" if (key, value) == ("dtype", "unknown") else form.format(value))
    return ", ".join(parts)


def _traffic(rows: list[Row]) -> str:
    """What all rows under load share."""
    forms = {"rate": "at {:,g} requests/s", "concurrency": "from {} clients", "max_p95_ms": "within a p95 of {:,g} ms"}
    shared = {name: {row.get(f"scenario.{name}") for row in rows} for name in forms}
    words = [
        forms[name].format(value)
        for name, (value, *others) in shared.items()
        if not others and isinstance(value, int | float)
    ]
    return " ".join(["under load", *words])
