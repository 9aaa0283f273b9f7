"""One job from start to report: prepare, build, measure, check, report."""

import traceback
from collections.abc import Iterator
from dataclasses import replace

from runner.backends import make_backend
from runner.errors import JobError, StorageError, UsageError
from runner.jobs import identify
from runner.jobs.admission import admit, places_of
from runner.jobs.artifacts import write_artifacts
from runner.jobs.build import build
from runner.jobs.check import check
from runner.jobs.context import Context, Listener, SweepResources
from runner.jobs.folder import JobFolder
from runner.jobs.job import resolve
from runner.jobs.measure import measure, start_baseline
from runner.jobs.model_process import ModelProcess
from runner.jobs.monitor import LoadMonitor
from runner.jobs.prepare import check_size, fit_to_graph, prepare, settle_request
from runner.jobs.report import make_report
from runner.jobs.results import Results
from runner.machine.host import describe_machine
from runner.processes.interrupts import uninterrupted
from runner.results.report import Report, now
from runner.schema.root import Config
from runner.status import Stage, Status

_RUNNING = "Started but not ended: it is still running, or its sweep was killed."


def run_job(config: Config, folder: JobFolder, sweep: SweepResources, listener: Listener | None = None) -> Report:
    """The caller has claimed the folder. Whatever happens, it holds a report afterwards."""
    queued = folder.queue(config, submitted=config.launcher.kind == "slurm")
    started = replace(queued, stage=Stage.RUN, error=_RUNNING, started_at=now(), machine=describe_machine())
    folder.note(started)
    try:
        job = resolve(config)
    except UsageError as error:
        folder.save(report := started.ended(Status.FAILED, Stage.CONFIG, str(error)))
        return report
    context, results, report = Context(job, sweep, folder, listener), Results(), started
    try:
        for known in _steps(context, folder):
            results = known
        report = make_report(started, context.job, results, None, now())
    except BaseException as error:
        results = replace(results, measured=None)
        report = make_report(started, context.job, results, _as_job_error(error, context, folder), now())
        if not isinstance(error, Exception):
            raise
    finally:
        with uninterrupted():
            context.held.close()
            folder.save(report, results.measured.samples if results.measured else None)
    return report


def _steps(context: Context, folder: JobFolder) -> Iterator[Results]:
    """Yields what is known after each step, so that a job which fails reports as far as it got."""
    job = context.job
    context.enter(Stage.CONFIG)
    yield (results := Results(identify.versions(context, job.subject.backend)))
    settle_request(context)
    placement = admit(context)
    # A server that we did not start cannot be told from other load.
    elsewhere = any(make_backend(own.backend).runs_elsewhere for own in (job.subject, job.baseline) if own)
    monitor = LoadMonitor(
        "off" if elsewhere else job.hardware.isolation,
        placement.cores,
        places_of(context, job.subject, placement),
        context.sweep.pool,
    )
    monitor.before_job()

    context.enter(Stage.LOAD)
    check_size(context)
    yield (results := replace(results, fingerprints=identify.fingerprints(context)))
    job = context.job = fit_to_graph(context)
    prepared = prepare(context, placement, job.original)
    yield (results := replace(results, prepared=prepared))
    built = build(context, prepared, job.subject)
    yield (results := replace(results, built=built))

    model = ModelProcess(context, prepared, built)
    yield (results := replace(results, loaded=model.loaded))
    baseline, pairing = start_baseline(context, model)
    yield (results := replace(results, pairing=pairing))
    measured = measure(context, model, baseline, monitor)

    checked = check(context, model, baseline)
    yield replace(results, measured=measured, checked=checked, artifacts=write_artifacts(context, model, folder))


def _as_job_error(error: BaseException, context: Context, folder: JobFolder) -> JobError:
    if isinstance(error, JobError):
        return JobError(str(error), error.status, context.scenario.stage_name(error.stage or context.stage))
    if isinstance(error, UsageError | StorageError):
        return JobError(str(error), Status.FAILED, context.stage)
    if not isinstance(error, Exception):
        return JobError("Interrupted.", Status.INCOMPLETE, context.stage)
    with folder.log.open("a") as log:
        traceback.print_exception(error, file=log)
    return JobError(
        f"A fault in runner itself: {error!r}. Please report it, with job.log.", Status.FAILED, context.stage
    )
