"""The short form of a table, which the terminal and summary.md share: what differs, the main figures, and notes."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.results.report import Report, Row
from runner.results.table import SETTINGS, Table
from runner.results.warnings import JobWarning
from runner.status import Status
from runner.views import text
from runner.views.remarks import remarks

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
_SHORT = {"batch_size": "batch", "sequence_length": "length", "quantization": "quant", "new_tokens": "new"}
_EXPORT_FIGURES = {
    "export s": "export_s",
    "compile s": "compile_s",
    "export MiB": "export_peak_memory_mib",
    "file MiB": "export_size_mib",
    "nodes": "nodes",
    "p50 ms": "latency_p50_ms",
    "speed-up (95%)": "speedup",
}
_MAX_NOTES_OF_A_KIND = 3


@dataclass
class Overview:
    title: str
    # Headings of the settings that differ, then of the figures; each line of `cells` has both.
    settings: list[str]
    figures: list[str]
    cells: list[list[str]]
    statuses: list[str]
    findings: list[str]
    failures: list[str]
    warnings: list[str]
    legend: list[str]


def overview(table: Table) -> Overview:
    rows = table.rows
    keys = differing_keys(table)
    exports = all(report.kind == "export" for report in table.reports)
    figures = _figures(rows, exports=exports)
    columns = [[_setting(row, key) for row in rows] for key in keys] + [
        _column(rows, name) for name in figures.values()
    ]
    cells = list(map(list, zip(*columns, strict=True)))
    return Overview(
        title=_title(rows, keys),
        settings=[heading(key, keys) for key in keys],
        figures=list(figures),
        cells=cells,
        statuses=[row["status"] for row in rows],
        findings=list(_findings(table)),
        failures=list(_failures(rows, in_full=not exports or "model" not in keys)),
        warnings=list(_warnings(table.reports)),
        legend=[*_legend(rows, cells, list(figures)), *_pointers(table.reports)],
    )


def differing_keys(table: Table) -> list[str]:
    """Leaves out what only follows from the model, and what a job that never ran could not find out."""
    if "keys" not in table.derived:
        table.derived["keys"] = _differing_keys(table)
    return table.derived["keys"]


def _differing_keys(table: Table) -> list[str]:
    rows, keys = table.rows, []
    for key in SETTINGS:
        groups = {
            (row["model"] if key in ("task", "sequence_length") else None, row[key])
            for row in rows
            if row[key] is not None
        }
        # A quantisation is always shown, since its method differs between runtimes.
        if (
            key == "backend"
            or (key == "quantization" and groups - {(None, "none")})
            or len(groups) > len({model for model, _ in groups})
        ):
            keys.append(key)
    if len({row["baseline"] for row in rows} - {None}) > 1:
        keys.append("baseline")
    # A preset's own options follow from its name.
    presets = ("backend", "scenario", "hardware")
    implied = [key for key in table.other_keys if any(_follows(rows, key, group) for group in presets)]
    keys += [key for key in table.other_keys if key not in (*implied, "folder")]
    if table.has("source"):
        # Imported files spell out every option, most of which follow from the others or only some files have.
        keys = [key for key in keys if "." not in key or _tells_apart(rows, key, [k for k in keys if "." not in k])]
    return [*keys, "folder"] if "folder" in table.other_keys and _tells_apart(rows, "folder", keys) else keys


def _tells_apart(rows: list[Row], key: str, others: list[str]) -> bool:
    alike = [tuple(map(row.get, others)) for row in rows]
    return len(set(zip(alike, (row.get(key) for row in rows), strict=True))) > len(set(alike))


def heading(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    unique = sum(other.rpartition(".")[2] == last for other in keys) == 1
    return _SHORT.get(key) or (last if unique and last != "name" else key)


def _follows(rows: list[Row], key: str, group: str) -> bool:
    return key.startswith(f"{group}.") and len({(row[group], row.get(key)) for row in rows}) == len(
        {row[group] for row in rows}
    )


def _figures(rows: list[Row], *, exports: bool) -> dict[str, str]:
    figures = {
        "p50 ms": "latency_p50_ms",
        "p95 ms": "latency_p95_ms",
        "mean ms": "latency_mean_ms",
        "samples/s": "throughput_samples_s",
        "TTFT ms": "ttft_p50_ms",
        "TPOT ms": "tpot_p50_ms",
        "tokens/s": "output_tokens_s",
        "train tokens/s": "training_tokens_s",
        "last loss": "last_loss",
        "speed-up (95%)": "speedup",
        "peak MiB": "peak_memory_mib",
        "total MiB": "process_memory_mib",
        "GPU MiB": "peak_device_memory_mib",
        "size MiB": "weights_mib",
        "J/call": "energy_j",
        "agree": "agreement",
        "acc.": "accuracy",
        "perplexity": "perplexity",
        "score": "score",
    }
    if len({(row["dtype"], row["quantization"]) for row in rows} | {("float32", "none")}) == 1:
        del figures["size MiB"]
        if not any(row["examples"] for row in rows):
            del figures["agree"]
    if all(row["latency_p50_ms"] is not None for row in rows if row["latency_mean_ms"]):
        del figures["mean ms"]
    if all(row["output_tokens_s"] is not None for row in rows if row["throughput_samples_s"]):
        del figures["p95 ms"], figures["samples/s"]
    if all(row["accuracy"] is not None for row in rows if row["score"] is not None):
        del figures["score"]
    if exports:
        figures = _EXPORT_FIGURES
    present = {label: name for label, name in figures.items() if any(row[name] is not None for row in rows)}
    return {**present, "answers" if present else "status": "status"}


def _column(rows: list[Row], name: str) -> list[str]:
    if name in ("speedup", "status"):
        return list(map(text.speedup if name == "speedup" else text.answers, rows))
    return [text.metric(row, name) for row in rows]


def _setting(row: Row, key: str) -> str:
    if key == "quantization":
        return text.quantization(row)
    if key == "dtype" and row[key] == "auto" and row["compute_dtype"]:
        return f"auto: {row['compute_dtype']}"
    return text.plain(row.get(key)) + ("*" if key == "model" and _is_random(row) else "")


def _is_random(row: Row) -> bool:
    return "random" in (row["weights"] or "")


def _title(rows: list[Row], keys: list[str]) -> str:
    parts = []
    for key, form in _SHOWN_WHEN_COMMON.items():
        values = set(map(text.plain, {row.get(key) for row in rows})) - {""}
        if key not in keys and len(values) == 1 and ("scenario" not in keys or all(row.get(key) for row in rows)):
            value = values.pop()
            if (
                key == "model"
                and (weights := {row["weights"] for row in rows if _is_random(row)})
                and "no_weights" not in keys
            ):
                value += f" ({weights.pop()} weights)"
            parts.append(form.format(value))
    return ", ".join(parts)


def _findings(table: Table) -> Iterator[str]:
    verdicts: dict[str, list[int]] = {}
    others: dict[str, list[int]] = {}
    for number, (row, report) in enumerate(zip(table.rows, table.reports, strict=True), 1):
        if words := text.against_baseline(row):
            elsewhere = f" in {report.baseline['python']}" if report.baseline.get("python") else ""
            name = "itself" if row["baseline"] == "self" else row["baseline"]
            verdicts.setdefault(f"{words} {name}{elsewhere}.", []).append(number)
        for remark in remarks(row, report):
            others.setdefault(remark, []).append(number)
    for note, numbers in (verdicts | others).items():
        yield _note(numbers, note)


def _failures(rows: list[Row], *, in_full: bool) -> Iterator[str]:
    """A suite's funnel groups them by cause instead."""
    causes: dict[str, list[int]] = {}
    for number, row in enumerate(rows, 1):
        if in_full and row["status"] != Status.OK:
            causes.setdefault(f"{row['status']} at {row['stage']}: {row['error']}", []).append(number)
    for cause, numbers in causes.items():
        first = rows[numbers[0] - 1]
        log = (
            ""
            if first["source"] or cause.startswith((Status.UNSUPPORTED, Status.INCOMPLETE))
            else f" [{first['job']}/job.log]"
        )
        yield _note(numbers, cause + log)


def _warnings(reports: list[Report]) -> Iterator[str]:
    """One note for each kind, so that a large sweep's footer stays short. summary.csv has them all in full."""
    kinds: dict[str, dict[JobWarning, list[int]]] = {}
    for number, report in enumerate(reports, 1):
        for caution in report.warnings:
            kinds.setdefault(caution.kind, {}).setdefault(caution, []).append(number)
    for cautions in kinds.values():
        if len(cautions) <= _MAX_NOTES_OF_A_KIND:
            yield from (_note(numbers, str(caution)) for caution, numbers in cautions.items())
        else:
            first, (example, *_) = next(iter(cautions.items()))
            numbers = sorted({number for numbers in cautions.values() for number in numbers})
            yield _note(numbers, f"as in row {example}: {first}")


def _legend(rows: list[Row], cells: list[list[str]], figures: list[str]) -> Iterator[str]:
    shown = [cell for line in cells for cell in line]
    if any(row["speedup_low"] is not None for row in rows):
        yield "Speed-up: from taking turns with the baseline, so surer than a ratio of two rows."
    if any(row["ttft_p50_ms"] is not None for row in rows):
        yield "TTFT: time to the first token. TPOT: time for each later one. Tokens/s counts the whole batch."
    if "export MiB" in figures:
        yield "Export MiB: the peak memory of loading and exporting the model."
    if "peak MiB" in figures:
        yield "Memory: peak is what the model adds; total includes the runtime's libraries."
    if any(cell.startswith(("same (", "near (")) for cell in shown):
        yield "Answers: the relative error against PyTorch eager in float32."
    if any(cell.endswith("*") for cell in shown) and any(map(_is_random, rows)):
        yield "* Random weights."
    if any(row["energy_source"] == "estimate" for row in rows):
        yield "~ J/call is an estimate from CPU time, since RAPL cannot be read here."


def _pointers(reports: list[Report]) -> Iterator[str]:
    generating = [report for report in reports if report.model.get("generates")]
    if {report.kind for report in generating} == {"inference"}:
        yield "These are single forward passes of a model that generates. For tokens a second, use scenario=generation."


def _note(numbers: list[int], message: str) -> str:
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
    return text.plain(f"{'Row' if len(numbers) == 1 else 'Rows'} {listed}: {message}")
