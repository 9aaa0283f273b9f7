"""The last step of a job: its report, as a pure function of what the other steps returned."""

import statistics
from collections import Counter
from dataclasses import replace

from runner.codec import JsonObject
from runner.errors import JobError
from runner.job.job import Job
from runner.job.job_warnings import job_warnings, stopped_early
from runner.job.results import Built, Checked, Measured, Results, weights_kind, what_ran
from runner.job.traffic_report import load_section, traffic_metrics
from runner.machine.energy import energy_metrics
from runner.results.report import Metrics, Report
from runner.results.sections import ExportSection, ModelSection
from runner.results.stats.disturbance import mean_wait_share
from runner.results.stats.latency import distribution, drift_within, first_call_metrics, memory_metrics
from runner.results.stats.samples import all_seconds
from runner.results.stats.speedup import estimate_speedup
from runner.results.stats.timings import rank_metrics, timing_metrics
from runner.schema.load import AUTO
from runner.schema.units import MIB
from runner.status import Stage, Status


def make_report(started: Report, job: Job, results: Results, fault: JobError | None, finished_at: str) -> Report:
    """`started` holds the job's name, config, machine and starting time. `fault` is what ended it early."""
    built, loaded, measured, checked = results.built, results.loaded, results.measured, results.checked
    report = replace(
        started,
        finished_at=finished_at,
        versions=results.versions,
        model=_model(job, results),
        shapes=results.prepared.entry.facts.shapes if results.prepared else {},
        export=_export(built) if built and built.stages else {},
        metrics=_export_metrics(job, built) if built and built.stages else {},
        ran=what_ran(built, loaded, checked.inspections[0].details if checked else None) if built and loaded else {},
        baseline=results.pairing.baseline,
        saved=results.artifacts.saved,
        profile=results.artifacts.profile,
    )
    if measured and checked:
        report = _with_figures(report, job, results, measured, checked)
        if mismatch := _mismatch(checked):
            fault = fault or JobError(mismatch, Status.MISMATCH, Stage.CHECK)
    status, stage, error = (fault.status, fault.stage, str(fault)) if fault else (Status.OK, None, None)
    return replace(report, status=status, stage=stage, error=error, warnings=job_warnings(job, results, report))


def _model(job: Job, results: Results) -> ModelSection:
    spec = job.subject.model.spec
    model = ModelSection(source=spec.source.kind)
    if job.traffic and job.traffic.request != AUTO:
        model["request"] = job.traffic.request
    if results.fingerprints:
        model["fingerprint"] = results.fingerprints.model
        if results.fingerprints.others:
            model["other_fingerprints"] = results.fingerprints.others
    if results.prepared:
        facts = results.prepared.entry.facts
        model |= {"task": facts.task, "architecture": facts.architecture, "parameters": facts.parameters}
        model |= {"inputs": facts.inputs, "generates": facts.generates, "weights": weights_kind(spec, facts)}
        if facts.examples:
            model["examples"] = facts.examples
        if facts.merged_adapter:
            model["adapter"] = f"{facts.merged_adapter}, merged"
        if facts.left_out:
            model["left_out"] = facts.left_out
    if results.checked and results.checked.answers and results.checked.answers.changed:
        model["changed_examples"] = [dict(vars(example)) for example in results.checked.answers.changed]
    return model


def _export(built: Built) -> ExportSection:
    first, last = built.stages[0].facts.export, built.stages[-1].facts.export
    export = ExportSection(exporter=first.exporter, cached=built.stages[-1].cached, input_shapes=first.input_shapes)
    if last.operators:
        export["operators"] = dict(Counter(last.operators).most_common())
    if len(built.stages) > 1 and first.operators:
        export["exported_operators"] = dict(Counter(first.operators).most_common())
    return export


def _export_metrics(job: Job, built: Built) -> Metrics:
    """These stand even if the job then fails."""
    stages = [entry.facts for entry in built.stages]
    metrics = {"export_s": sum(stage.seconds for stage in stages), "export_size_mib": built.size_bytes / MIB}
    if len(stages) > 1:
        metrics["optimize_s"] = stages[-1].seconds
    if operators := stages[-1].export.operators:
        metrics["nodes"] = sum(operators.values())
    if job.scenario.memory:
        metrics["export_peak_memory_mib"] = max(stage.peak_bytes for stage in stages) / MIB
    return metrics


def _with_figures(report: Report, job: Job, results: Results, measured: Measured, checked: Checked) -> Report:
    assert results.built is not None and results.loaded is not None
    samples, ran = measured.samples, report.ran
    metrics = report.metrics | timing_metrics(samples, job.scenario.input_shapes.batch_size) | _scores(checked)
    metrics |= first_call_metrics(results.loaded.first_calls, samples.job, compiled="compiled_graphs" in ran)
    metrics |= {"drift": drift_within(samples.job), "load_s": results.loaded.load_s}
    metrics["core_wait_share"] = mean_wait_share(samples)
    if results.prepared and (milliseconds := results.prepared.entry.facts.preprocess_ms) is not None:
        metrics["preprocess_p50_ms"] = milliseconds
    if found := checked.difference:
        metrics |= {"baseline_agreement": found.agreement, "baseline_relative_error": found.relative_error}
    if "trainable_parameters" in ran:
        metrics["trainable_parameters"] = ran["trainable_parameters"]
    if size := results.built.size_bytes if results.built.stages else ran.get("weights_bytes"):
        metrics["weights_mib"] = size / MIB
    if "quantized_operators" in ran:
        metrics["quantized_share"] = ran["quantized_operators"] / ran["weighted_operators"]
    if measured.load:
        metrics |= traffic_metrics(job, measured.load, checked.under_load)
        if samples.load_baseline_s:
            metrics["baseline_latency_p50_ms"] = statistics.median(samples.load_baseline_s) * 1e3
        report = replace(report, load=load_section(measured.load))
    elif samples.baseline and not stopped_early(job, samples):
        speedup = estimate_speedup(samples)
        metrics |= {"speedup": speedup.value, "speedup_low": speedup.low, "speedup_high": speedup.high}
        report = replace(
            report, baseline={**report.baseline, "rounds": len(samples.job), "pairs": samples.job[-1].pair + 1}
        )
    elif job.baseline is None and job.baseline_name != "none":
        metrics |= {"speedup": 1.0, "baseline_latency_p50_ms": metrics["latency_p50_ms"]}
    seconds, cpu_s = all_seconds(samples.job), sum(item.cpu_s for item in samples.job)
    return replace(
        report,
        metrics=metrics
        | _resources(job, measured, ran, cpu_s)
        | (checked.answers.metrics() if checked.answers else {}),
        distribution=distribution(seconds),
        ran=ran | ({"cpu_per_wall": round(cpu_s / sum(seconds), 2)} if cpu_s else {}),
        ranks=_ranks(job, measured, checked),
        machine={**report.machine, **measured.machine},
        disturbed=measured.disturbed,
    )


def _scores(checked: Checked) -> dict[str, float]:
    """The mean over the ranks."""
    each = [inspection.scores for inspection in checked.inspections]
    return {name: statistics.fmean(own[name] for own in each) for name in sorted(set.intersection(*map(set, each)))}


def _resources(job: Job, measured: Measured, ran: JsonObject, cpu_s: float) -> Metrics:
    samples, hardware, metrics = measured.samples, job.hardware, Metrics()
    if job.scenario.memory and samples.peak_bytes:
        metrics |= memory_metrics(samples, own_process=job.launch.start_method != "inline")
        peaks = {name: ran.get(f"device_{name}_bytes") for name in ("allocated", "reserved")}
        peaks["memory"] = measured.device_bytes
        metrics |= {f"peak_device_{name}_mib": size / MIB for name, size in peaks.items() if size}
    if job.scenario.energy and cpu_s:
        joules, calls = [item.joules for item in samples.job], len(all_seconds(samples.job))
        source = "rapl" if hardware.device == "cpu" else "nvml"
        metrics |= energy_metrics(joules, cpu_s, calls, hardware.watts_per_core, hardware.carbon_intensity, source)
    return metrics


def _ranks(job: Job, measured: Measured, checked: Checked) -> list[JsonObject]:
    """Empty for a job of one process."""
    figures = rank_metrics(measured.samples, job.scenario.input_shapes.batch_size)
    return [
        {"node": rank.node, "device": rank.loaded.runtime.device, "threads": rank.loaded.runtime.threads}
        | {"cores": rank.loaded.cores, "peak_memory_mib": (rank.usage.peak_bytes - rank.usage.level_bytes) / MIB}
        | inspection.scores
        | {key: value for key, value in inspection.details.items() if key == "trained_weights"}
        | own
        for rank, inspection, own in zip(measured.ranks, checked.inspections, figures, strict=False)
    ]


def _mismatch(checked: Checked) -> str | None:
    if checked.answers is None or checked.answers.mismatch:
        return checked.answers.mismatch if checked.answers else None
    if checked.under_load and checked.under_load.mismatch:
        return f"Its answers are right one at a time, but not under load. {checked.under_load.mismatch}"
    if len({inspection.details.get("trained_weights") for inspection in checked.inspections}) > 1:
        return "The ranks ended with different weights. Check that the model trains the same layers on each."
    return None
