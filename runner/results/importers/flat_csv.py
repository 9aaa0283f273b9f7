"""The flat CSV of the LLM-Perf leaderboard and of early optimum-benchmark. Its figures are kept as printed."""

import re
from dataclasses import replace
from decimal import Decimal

from runner.results.importers import rows
from runner.results.importers.precision import read_precision
from runner.results.importers.sheet import Line, Sheet
from runner.results.report import Report
from runner.results.stats import footprint, latency, tokens
from runner.status import Stage, Status

TREE_FILE = "inference_report.csv"
_FIGURE = re.compile(r"(forward|generate|prefill|decode)\.\w+\(.+\)")
_SHAPES = ("benchmark.input_shapes.batch_size", "benchmark.input_shapes.sequence_length", "benchmark.new_tokens")
# These have a column of ours, or say nothing of what ran.
_DROPPED = re.compile(r".*\.(name|version|torch_dtype|quantization(_scheme)?|_target_|intra_op\w+|\w*isolation\w*)")


def is_header(names: list[str]) -> bool:
    return "model" in names and any(map(_FIGURE.fullmatch, names))


def read(sheet: Sheet) -> list[Report]:
    figures = [name for name in sheet.spellings if _FIGURE.fullmatch(name)]
    sheet.expect_numbers([*figures, *_SHAPES])
    return [_report(line, number, figures) for number, line in enumerate(sheet.lines, 1)]


def _report(line: Line, number: int, columns: list[str]) -> Report:
    path = line.sheet.path
    figures = {name: value for name in columns if (value := line.amount(name)) is not None}
    generates = any(name.startswith("generate.") for name in figures or columns)
    gpus = re.findall(r"'([^']+)'", line.text("environment.gpus") or "")
    device = line.text("device") or line.text("backend.device")
    cpu, backend = line.text("environment.cpu"), line.text("backend.name")
    in_tree = path.name.lower() == TREE_FILE
    batch_size, length, new_tokens = map(line.whole, _SHAPES)
    options = {name.removeprefix("backend."): line.value(name) for name in line.cells if name.startswith("backend.")}
    unstated = "float32" if {"torch_dtype", "dtype"} & options.keys() else None
    precision = read_precision(options, on_gpu=rows.on_gpu(device), unstated=unstated)
    settings = {
        "model": line.text("model"),
        "task": line.text("task"),
        "scenario.name": "generation" if generates else "inference",
        "scenario.input_shapes.batch_size": batch_size,
        "scenario.input_shapes.sequence_length": length,
        "hardware.name": path.parent.name if in_tree else rows.hardware_name(device, cpu, gpus),
        "hardware.threads": line.whole("backend.intra_op_num_threads"),
        "backend.name": backend,
        "experiment": line.text("experiment_name"),
        **{name: line.value(name) for name in line.cells if name.startswith("backend.") and not _dropped(name)},
        **precision.settings,
    }
    if generates:
        how = [line.value(f"benchmark.generate_kwargs.{name}") for name in ("do_sample", "num_beams")]
        settings |= {"scenario.new_tokens": new_tokens, "scenario.strategy": rows.strategy(*how)}
    named = {
        match[1]: line.text(name) for name in line.cells if (match := re.fullmatch(r"environment\.(\w+)_version", name))
    }
    named[str(backend)] = line.text("backend.version")
    report = rows.imported(
        path,
        f"{path.parent.name if in_tree else path.stem}-{number}",
        settings,
        _metrics(figures, generates, rows.on_gpu(device)),
        ran=precision.ran,
        imported={"figures": {name.replace("(mb)", "(MB)"): float(value) for name, value in figures.items()}},
        machine={"cpu": cpu, "gpus": gpus, "cpus": line.value("environment.cpu_count")} if cpu or gpus else {},
        versions={name: text for name, text in named.items() if text},
    )
    reason = "The file has no figure for it."
    return report if figures else replace(report, status=Status.INCOMPLETE, stage=Stage.IMPORT, error=reason)


def _dropped(name: str) -> bool:
    return name.count(".") == 1 and bool(_DROPPED.fullmatch(name))


def _metrics(figures: dict[str, Decimal], generates: bool, on_gpu: bool) -> dict[str, float]:
    call = "generate" if generates else "forward"
    seconds = figures.get(f"{call}.latency(s)")
    peak = footprint.PEAK_DEVICE_MEMORY if on_gpu else footprint.PEAK_MEMORY
    found = {
        latency.LATENCY_MEAN.name: seconds and seconds * 1000,
        latency.THROUGHPUT.name: figures.get(f"{call}.throughput(samples/s)"),
        tokens.OUTPUT_RATE.name: figures.get("generate.throughput(tokens/s)"),
        tokens.DECODE_RATE.name: figures.get("decode.throughput(tokens/s)"),
        peak.name: rows.mib(figures.get(f"{call}.peak_memory(mb)")),
        footprint.PEAK_DEVICE_ALLOCATED.name: rows.mib(figures.get(f"{call}.max_memory_allocated(mb)")),
        footprint.PEAK_DEVICE_RESERVED.name: rows.mib(figures.get(f"{call}.max_memory_reserved(mb)")),
    }
    # These files write 0 for what was not measured.
    return {name: float(value) for name, value in found.items() if value}
