"""One job from start to report."""

import dataclasses
import traceback

from runner.backends import make_backend
from runner.errors import JobError, StorageError, Unsupported, UsageError
from runner.jobs import cautions, identify
from runner.jobs.contender import Contender
from runner.jobs.context import Context, Listener, Shared
from runner.jobs.folder import JobFolder
from runner.jobs.monitor import Surroundings
from runner.jobs.pairing import check_baseline, lack_of_room, start_baseline
from runner.jobs.preparation import check_backend, check_size, places_of, prepare
from runner.jobs.profiles import add_profile, keep_runtime_graph
from runner.jobs.reporting import (
    EXPORT_METRICS,
    derive_figures,
    describe_export,
    describe_kernels,
    describe_model,
    describe_runtime,
)
from runner.machine.gpus import Gpus
from runner.machine.host import available_memory, claim, describe_machine
from runner.methods.turns import take_turns, time_alone
from runner.models.source import source_of
from runner.processes.interrupts import uninterrupted
from runner.results.report import Report, now
from runner.schema.root import Config
from runner.stats.samples import Samples
from runner.status import Status


def run_job(config: Config, folder: JobFolder, shared: Shared, listener: Listener | None = None) -> Report:
    """The caller has claimed the folder. Whatever happens, it holds a report afterwards."""
    report = folder.queue(config, submitted=config.launcher.kind == "slurm")
    report.started_at, report.machine = now(), describe_machine()
    report.stage, report.error = "run", "Started but not ended: it is still running, or its sweep was killed."
    folder.note(report)
    context = Context(config, shared, folder.log, listener)
    samples = None
    try:
        samples = _measure(context, report, folder)
    except (JobError, UsageError, StorageError) as error:
        stage = context.stage_name(getattr(error, "stage", None) or context.stage)
        report.end(getattr(error, "status", Status.FAILED), stage, str(error))
    except KeyboardInterrupt:
        report.end(Status.INCOMPLETE, context.stage, "Interrupted.")
        raise
    except Exception as error:
        with folder.log.open("a") as log:
            traceback.print_exc(file=log)
        report.end(
            Status.FAILED, context.stage, f"A fault in runner itself: {error!r}. Please report it, with job.log."
        )
    finally:
        with uninterrupted():
            context.held.close()
            if samples is None:
                report.metrics = {name: value for name, value in report.metrics.items() if name in EXPORT_METRICS}
            folder.save(report, samples)
    return report


def _measure(context: Context, report: Report, folder: JobFolder) -> Samples:
    config = context.config
    options = dataclasses.asdict(config.backend)
    context.enter("config")
    report.model["source"] = source_of(config).kind
    report.versions = identify.versions(context, config.backend.runtime)
    placement = claim(config.hardware)
    check_backend(context, options, placement, model=config.model)
    if config.profile == "ops" and not make_backend(options).profiles:
        raise Unsupported(f"backend={config.backend.name} does not time its operators. Use profile=python.")
    places = places_of(context, placement, options)
    gpus = Gpus(list(dict.fromkeys(name for place in places for name in place.gpu_uuids)))
    surroundings = Surroundings(config.hardware.isolation, placement.cores, context.shared.pool, gpus)
    surroundings.before_job()

    context.enter("load")
    check_size(context)
    report.model["fingerprint"] = identify.fingerprint(context)
    if others := identify.other_fingerprints(context):
        report.model["other_fingerprints"] = others
    prepared = prepare(context, report.model["fingerprint"], placement)
    describe_model(config, prepared, report)
    free_bytes = available_memory()
    job = Contender(context, prepared, options)
    describe_export(config, job, report)
    job.load()
    describe_runtime(job, report)
    report.warnings += cautions.oversubscribed(places[0].threads * config.ranks()[0], len(placement.cores))
    baseline = start_baseline(context, prepared, job, free_bytes, report)

    def between_rounds() -> None:
        surroundings.between_rounds()
        context.tick()

    context.enter("run")
    samples = Samples()
    # Each batch is timed at least once.
    schedule = dataclasses.replace(config.scenario, iterations=max(config.scenario.iterations, job.first["batches"]))
    surroundings.before_timing(processes=config.ranks()[0] * (2 if baseline else 1))
    room_s = 0.0
    if baseline:
        room_s = take_turns(job, baseline, job.start_s + baseline.start_s, schedule, samples, between_rounds)
    else:
        time_alone(job, schedule, samples, between_rounds)
    report.warnings += surroundings.after_timing()
    report.machine["while_timing"] = {name: round(share, 3) for name, share in surroundings.shares.items()}
    if described := gpus.describe():
        report.machine["used_gpus"] = described
    samples.level_bytes, samples.peak_bytes = job.memory
    context.enter("check")
    if baseline:
        if prepared.entry.facts["checked"]:
            check_baseline(context, baseline, report)
        baseline.stop()
    job.inspect(copy_fits=lack_of_room(context, prepared, job, free_bytes) is None)
    describe_kernels(job, report)
    derive_figures(context, job, samples, room_s, report)

    mismatch = None
    if prepared.entry.facts["checked"]:
        comparison = job.check_answers()
        mismatch = comparison.mismatch or job.disagreement()
        report.metrics |= comparison.metrics()
    if config.save_model:
        report.saved = _save_model(job, folder)
    keep_runtime_graph(context, job, report)
    add_profile(context, job, report)
    report.end(*((Status.MISMATCH, "check", mismatch) if mismatch else (Status.OK,)))
    return samples


def _save_model(job: Contender, folder: JobFolder) -> dict[str, str | None]:
    if job.export is None:
        return {"folder": None}
    kept = folder.keep_model(job.export)
    return {"folder": kept.name, "code": make_backend(job.options).loading_code(kept)}
