"""The last step of a job: its report, as a pure function of what the other steps returned."""

from collections import Counter
from dataclasses import replace

from runner.codec import JsonObject
from runner.errors import JobError
from runner.job.figures import export_figures, has_speedup, measured_figures
from runner.job.job import Job
from runner.job.job_warnings import job_warnings
from runner.job.results import Built, Checked, Measured, Results, weights_kind, what_ran
from runner.job.traffic_report import load_section
from runner.results.report import Report
from runner.results.sections import ExportSection, ModelSection
from runner.results.stats.footprint import PEAK_MEMORY
from runner.results.stats.latency import distribution
from runner.results.stats.samples import all_seconds
from runner.results.stats.timings import rank_metrics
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
        baseline=results.pairing.baseline,
        saved=results.artifacts.saved,
        profile=results.artifacts.profile,
    )
    if built and built.stages:
        report = replace(report, export=_export(built), metrics=export_figures(job, built))
    if built and loaded:
        inspected = checked.inspections[0].details if checked else None
        report = replace(report, ran=what_ran(built, loaded, inspected))
    if measured and checked:
        report = _with_figures(report, job, results, measured, checked)
        if mismatch := _mismatch(checked):
            fault = fault or JobError(mismatch, Status.MISMATCH, Stage.CHECK)
    report = replace(report, warnings=job_warnings(job, results, report))
    if fault:
        return replace(report, status=fault.status, stage=fault.stage, error=str(fault))
    return replace(report, status=Status.OK, stage=None, error=None)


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


def _with_figures(report: Report, job: Job, results: Results, measured: Measured, checked: Checked) -> Report:
    samples = measured.samples
    seconds = all_seconds(samples.job)
    ran, baseline = dict(report.ran), report.baseline
    if cpu_s := sum(item.cpu_s for item in samples.job):
        ran["cpu_per_wall"] = round(cpu_s / sum(seconds), 2)
    if has_speedup(job, samples):
        baseline = {**baseline, "rounds": len(samples.job), "pairs": samples.job[-1].pair + 1}
    return replace(
        report,
        metrics=report.metrics | measured_figures(job, results, ran),
        distribution=distribution(seconds),
        ran=ran,
        baseline=baseline,
        load=load_section(measured.load) if measured.load else {},
        ranks=_ranks(job, measured, checked),
        machine={**report.machine, **measured.machine},
        disturbed=measured.disturbed,
    )


def _ranks(job: Job, measured: Measured, checked: Checked) -> list[JsonObject]:
    """Empty for a job of one process."""
    figures = rank_metrics(measured.samples, job.scenario.input_shapes.batch_size)
    described = []
    for rank, inspection, timings in zip(measured.ranks, checked.inspections, figures, strict=False):
        entry = {
            "node": rank.node,
            "device": rank.loaded.runtime.device,
            "threads": rank.loaded.runtime.threads,
            "cores": rank.loaded.cores,
            PEAK_MEMORY.name: (rank.usage.peak_bytes - rank.usage.level_bytes) / MIB,
            **inspection.scores,
        }
        if "trained_weights" in inspection.details:
            entry["trained_weights"] = inspection.details["trained_weights"]
        described.append(entry | timings)
    return described


def _mismatch(checked: Checked) -> str | None:
    if checked.answers is None:
        return None
    if checked.answers.mismatch:
        return checked.answers.error
    if checked.under_load and checked.under_load.mismatch:
        return f"Its answers are right one at a time, but not under load. {checked.under_load.error}"
    if len({inspection.details.get("trained_weights") for inspection in checked.inspections}) > 1:
        return "The ranks ended with different weights. Check that the model trains the same layers on each."
    return None
