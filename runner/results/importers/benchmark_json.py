"""optimum-benchmark's benchmark.json.

Every rate is derived from the raw latencies. Its own count a generation's tokens one short, and divide all of a
training's samples by the time of one step.
"""

import json
import math
from pathlib import Path

import numpy as np

from runner.codec import JsonObject
from runner.results.importers import rows
from runner.results.importers.precision import read_precision
from runner.results.importers.sheet import MAX_BYTES, Unrecognised
from runner.results.report import Metrics, Report, UnreadableReport
from runner.results.stats import footprint, startup, tokens
from runner.results.stats.latency import distribution, latency_metrics
from runner.results.stats.samples import Round, Samples
from runner.schema.option import leaves

# The part of its report that holds the timed calls, and our scenario for it.
_CALLS = {"generate": "generation", "train": "training", "forward": "inference", "call": "inference"}
_OPTIONS = ("torch_compile", "attn_implementation", "provider", "auto_optimization", "peft_type", "reshape")


def read(path: Path) -> Report:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        stored = json.loads(path.read_bytes())
        if not isinstance(stored, dict) or not {"config", "report"} <= stored.keys():
            raise Unrecognised(f"{path} has no `config` and `report`. Name the benchmark.json that holds both.")
        return _report(path, stored["config"], stored["report"])
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnreadableReport(f"{path} cannot be read ({reason}). Run that benchmark again.") from error


def _report(path: Path, config: JsonObject, measured: JsonObject) -> Report:
    backend, environment = config["backend"], config.get("environment") or {}
    scenario = config.get("scenario") or config["benchmark"]
    call = next((name for name in _CALLS if measured.get(name)), None)
    if call is None:
        raise ValueError(f"its report has none of {', '.join(_CALLS)}")
    shapes = scenario.get("input_shapes") or scenario.get("dataset_shapes") or {}
    training, how = scenario.get("training_arguments") or {}, scenario.get("generate_kwargs") or {}
    batch_size = int(training.get("per_device_train_batch_size") or shapes["batch_size"])
    new_tokens = int(how.get("max_new_tokens") or scenario.get("new_tokens") or 100)
    gpus = [str(name) for name in environment.get("gpu") or ()]
    options = dict(leaves(backend)) | _trainers_precision(training)
    precision = read_precision(options, on_gpu=rows.on_gpu(backend.get("device")), unstated="float32")
    settings = {
        "model": str(backend["model"]),
        "task": backend.get("task"),
        "scenario.name": _CALLS[call],
        "scenario.input_shapes.batch_size": batch_size,
        "scenario.input_shapes.sequence_length": shapes.get("sequence_length") and int(shapes["sequence_length"]),
        "hardware.name": rows.hardware_name(backend.get("device"), environment.get("cpu"), gpus),
        "hardware.threads": backend.get("intra_op_num_threads"),
        "backend.name": str(backend["name"]),
        **precision.settings,
        "experiment": config.get("name"),
        **{f"backend.{name}": backend.get(name) for name in _OPTIONS},
    }
    if call == "generate":
        strategy = rows.strategy(how.get("do_sample"), how.get("num_beams"))
        settings |= {"scenario.new_tokens": new_tokens, "scenario.strategy": strategy}
    # Training's batch size is for each rank. In inference the ranks share one batch.
    ranks = int((config.get("launcher") or {}).get("nproc_per_node") or 1) if call == "train" else 1
    rows_per_call = ranks * batch_size * int(training.get("gradient_accumulation_steps") or 1)
    metrics = _memory(measured[call].get("memory") or {})
    if seconds := _seconds(measured, call):
        metrics |= latency_metrics(Samples([Round(seconds)]), rows_per_call)
        if call == "generate":
            metrics |= _tokens(measured, rows_per_call, shapes.get("sequence_length"), new_tokens)
    for name, part in ((startup.LOAD.name, "load_model"), (startup.FIRST_CALL.name, f"first_{call}")):
        metrics[name] = next(iter(_seconds(measured, part)), None)
    versions = {key.removesuffix("_version"): value for key, value in environment.items() if key.endswith("_version")}
    versions[backend["name"]] = backend.get("version")
    return rows.imported(
        path,
        path.parent.name,
        settings,
        metrics,
        ran=precision.ran,
        model={"weights": "random" if backend.get("no_weights") else "pretrained"},
        machine={"cpu": str(environment.get("cpu") or "").strip(), "cpus": environment.get("cpu_count"), "gpus": gpus},
        versions={name: str(version) for name, version in versions.items() if version},
        distribution=distribution(seconds) if seconds else [],
    )


def _trainers_precision(training: JsonObject) -> JsonObject:
    if half := next((name for name in ("bf16", "fp16") if training.get(name)), None):
        return {"amp_autocast": True, "amp_dtype": half}
    return {"allow_tf32": True} if training.get("tf32") else {}


def _seconds(measured: JsonObject, part: str) -> list[float]:
    latency = (measured.get(part) or {}).get("latency") or {}
    values = [float(value) for value in latency.get("values") or ()]
    if latency.get("unit", "s") != "s" or not all(0 < value < math.inf for value in values):
        raise ValueError(f"the latencies of {part} are no positive numbers of seconds")
    return values


def _tokens(measured: JsonObject, sequences: int, length: int | None, new_tokens: int) -> dict[str, float | None]:
    whole, first, gaps = (np.array(_seconds(measured, part)) for part in ("generate", "prefill", "per_token"))
    metrics: dict[str, float | None] = {tokens.OUTPUT_RATE.name: float(sequences * new_tokens / whole.mean())}
    if len(first):
        metrics[tokens.TTFT_P50.name] = float(np.median(first)) * 1e3
        metrics[tokens.PREFILL_RATE.name] = length and float(sequences * length / first.mean())
        # For some backends the two are timed in separate loops.
        rest = whole - (first if len(first) == len(whole) else first.mean())
        if new_tokens > 1 and rest.mean() > 0:
            metrics[tokens.TPOT_P50.name] = float(np.median(rest)) / (new_tokens - 1) * 1e3
            metrics[tokens.DECODE_RATE.name] = float(sequences * (new_tokens - 1) / rest.mean())
    if len(gaps):
        metrics[tokens.ITL_P99.name] = float(np.percentile(gaps, 99)) * 1e3
    return metrics


def _memory(memory: JsonObject) -> Metrics:
    names = {
        footprint.PROCESS_MEMORY.name: "max_ram",
        footprint.PEAK_DEVICE_MEMORY.name: "max_process_vram",
        footprint.PEAK_DEVICE_ALLOCATED.name: "max_allocated",
        footprint.PEAK_DEVICE_RESERVED.name: "max_reserved",
    }
    return {ours: rows.mib(memory.get(theirs) or None) for ours, theirs in names.items()}
