"""Fills a job's report: the model, what really ran, and the figures and warnings that follow from the samples."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from runner.backends.base import SIMULATED
from runner.jobs import cautions
from runner.jobs.contender import Contender
from runner.jobs.context import Context
from runner.jobs.preparation import Prepared
from runner.machine.energy import energy_metrics
from runner.models.source import GRAPHS
from runner.results.report import Report
from runner.results.warnings import JobWarning, WarningKind
from runner.scenarios import scenario_class
from runner.schema.groups import InputShapes
from runner.schema.root import Config
from runner.schema.units import MIB
from runner.stats.latency import distribution, drift_within, first_call_metrics, memory_metrics
from runner.stats.samples import Samples, all_seconds
from runner.stats.speedup import estimate_speedup
from runner.stats.timings import rank_metrics, timing_metrics

# These stand even if the job then fails.
EXPORT_METRICS = ("export_s", "optimize_s", "export_size_mib", "export_peak_memory_mib", "nodes")


def describe_model(config: Config, prepared: Prepared, report: Report) -> None:
    facts = prepared.entry.facts
    kind = prepared.subject.spec["source"]["kind"]
    if config.no_weights or kind == "builtin":
        weights = "random"
    else:
        weights = (
            "own" if kind in ("function", *GRAPHS) else "partly random" if facts["random_parameters"] else "pretrained"
        )
    report.model |= {key: facts[key] for key in ("task", "architecture", "parameters", "inputs", "generates")}
    report.model["weights"] = weights
    report.shapes = facts["shapes"]
    report.warnings += _model_cautions(config.scenario.input_shapes, facts)
    if config.check and not facts["checked"]:
        message = "The model is converted or quantised already, so its answers are unchecked."
        report.warnings.append(JobWarning(WarningKind.NO_REFERENCE, message, "Name its original with reference=MODEL."))
    if examples := facts.get("examples"):
        report.model["examples"] = examples
        report.warnings += _example_cautions(examples)


def _example_cautions(examples: dict[str, Any]) -> Iterator[JobWarning]:
    if examples["truncated"]:
        message = (
            f"{examples['truncated']:,} of {examples['count']:,} examples were cut to {examples['longest']} tokens."
        )
        yield JobWarning(WarningKind.TRUNCATED, message, "Their ends count in no figure.")
    if examples["ignored_labels"]:
        message = "The examples have labels, but this model does not classify them, so there is no accuracy."
        yield JobWarning(WarningKind.UNUSED_LABELS, message, "Check `task`.")


def _model_cautions(asked: InputShapes, facts: dict[str, Any]) -> Iterator[JobWarning]:
    if facts["saved_as"] not in ("", facts["architecture"]):
        message = f"transformers has no {facts['saved_as']}, so {facts['architecture']} was timed in its place."
        yield JobWarning(WarningKind.OTHER_ARCHITECTURE, message, "Set `task`, or load it with model=FILE.py:FUNCTION.")
    if missing := facts["random_parameters"]:
        message = f"The checkpoint lacks {len(missing)} of the model's tensors, such as {missing[0]}; they are random."
        yield JobWarning(WarningKind.RANDOM_PARAMETERS, message, "Check `task`, or use a fine-tuned model.")
    for name, size in vars(asked).items():
        # The batch size always matters, since throughput is counted by it.
        if name not in facts["shapes"] and (name == "batch_size" or size != getattr(InputShapes, name)):
            yield JobWarning(
                WarningKind.UNUSED_SHAPE,
                f"No input of this model has {name}={size}.",
                "Set only the shapes that it takes.",
            )


def describe_export(config: Config, job: Contender, report: Report) -> None:
    if job.export is None:
        return
    facts, metrics = job.export.facts, report.metrics
    report.export = {"exporter": facts["exporter"], "cached": job.export.cached, "input_shapes": facts["input_shapes"]}
    for key in ("operators", "exported_operators"):
        if facts.get(key):
            report.export[key] = dict(Counter(facts[key]).most_common())
    metrics |= {"export_s": facts["export_s"], "export_size_mib": job.export.size() / MIB}
    if "optimize_s" in facts:
        metrics["optimize_s"] = facts["optimize_s"]
    if facts["operators"]:
        metrics["nodes"] = sum(facts["operators"].values())
    if config.scenario.memory:
        metrics["export_peak_memory_mib"] = facts["peak_bytes"] / MIB


def describe_runtime(job: Contender, report: Report) -> None:
    report.ran = job.ran
    told = [*(job.export.facts["cautions"] if job.export else ()), *job.first["ran"]["cautions"]]
    report.warnings += [JobWarning(WarningKind.RUNTIME, message, remedy) for message, remedy in told]


def describe_kernels(job: Contender, report: Report) -> None:
    ran = report.ran = job.ran
    if ran.get("quantization_method") == SIMULATED:
        message = (
            f"{ran['quantization']} is only simulated: the values are rounded, and then held and computed as floats."
        )
        report.warnings.append(
            JobWarning(WarningKind.SIMULATED, message, "Its answers count, but not its speed or memory.")
        )
    if job.export and job.export.facts.get("calibrated") and "examples" not in report.model:
        message = "It was calibrated on synthetic inputs, so its errors say little about real ones."
        report.warnings.append(
            JobWarning(WarningKind.SYNTHETIC_CALIBRATION, message, "Give your own with inputs=FILE.")
        )


def derive_figures(context: Context, job: Contender, samples: Samples, room_s: float, report: Report) -> None:
    """`room_s` is what `take_turns` returned, if there was a baseline."""
    config, metrics = context.config, report.metrics
    metrics |= timing_metrics(samples, batch_size := config.scenario.input_shapes.batch_size) | job.scores
    report.ranks = [rank | own for rank, own in zip(job.ranks, rank_metrics(samples, batch_size), strict=False)]
    if "trainable_parameters" in report.ran:
        metrics["trainable_parameters"] = report.ran["trainable_parameters"]
    metrics |= first_call_metrics(job.first["first_calls"], samples.job, compiled="compiled_graphs" in report.ran)
    metrics["drift"], report.distribution = drift_within(samples.job), distribution(all_seconds(samples.job))
    metrics["load_s"] = job.first["load_s"]
    if size := job.export.size() if job.export else report.ran.get("weights_bytes"):
        metrics["weights_mib"] = size / MIB
    if "quantized_operators" in report.ran:
        metrics["quantized_share"] = report.ran["quantized_operators"] / report.ran["weighted_operators"]
    if samples.baseline:
        speedup = estimate_speedup(samples)
        metrics |= {"speedup": speedup.value, "speedup_low": speedup.low, "speedup_high": speedup.high}
        report.baseline |= {"rounds": len(samples.job), "pairs": samples.job[-1].pair + 1}
        report.warnings += cautions.wide_interval(speedup, config.scenario.target_error)
        report.warnings += cautions.few_pairs(speedup, report.baseline["pairs"], room_s)
    elif config.baseline_backend is None and config.baseline != "none":
        metrics |= {"speedup": 1.0, "baseline_latency_p50_ms": metrics["latency_p50_ms"]}
    if config.scenario.memory:
        metrics |= memory_metrics(samples, own_process=context.process is not None)
        metrics |= _device_memory(job, report)
    cpu_s = sum(item.cpu_s for item in samples.job)
    report.ran["cpu_per_wall"] = round(cpu_s / sum(all_seconds(samples.job)), 2)
    if config.scenario.energy:
        joules, hardware = [item.joules for item in samples.job], config.hardware
        rates = (hardware.watts_per_core, hardware.carbon_intensity)
        source = "rapl" if hardware.device == "cpu" else "nvml"
        metrics |= energy_metrics(joules, cpu_s, metrics["samples"], *rates, source)
    report.warnings += cautions.derived_first_token(metrics)
    report.warnings += cautions.unsteady(samples.job)
    if not scenario_class(config.scenario.kind).measures_export:
        report.warnings += cautions.few_samples(metrics)


def _device_memory(job: Contender, report: Report) -> dict[str, float]:
    peaks = {name: report.ran.get(f"device_{name}_bytes") for name in ("allocated", "reserved")}
    peaks["memory"] = job.device_bytes
    if report.ran["device"] != "cpu" and not job.device_bytes:
        message = "NVML does not tell this process's share of the GPU, as in a container with its own process ids."
        report.warnings.append(
            JobWarning(WarningKind.NO_DEVICE_MEMORY, message, "Run it with --pid=host, or read the reserved peak.")
        )
    return {f"peak_device_{name}_mib": size / MIB for name, size in peaks.items() if size}
