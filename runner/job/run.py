"""One job from start to report: prepare, build, measure, check, report."""

import traceback
from dataclasses import replace

from runner.backends import make_backend
from runner.errors import JobError, StorageError, UsageError
from runner.job import identify
from runner.job.admission import admit, places_of
from runner.job.artifacts import write_artifacts
from runner.job.build import build
from runner.job.check import check
from runner.job.context import Context, Listener, SweepResources
from runner.job.folder import JobFolder
from runner.job.job import resolve
from runner.job.measure import measure, start_baseline
from runner.job.model_process import ModelProcess
from runner.job.monitor import LoadMonitor
from runner.job.prepare import check_size, fit_to_graph, prepare, settle_request
from runner.job.report import make_report
from runner.job.results import Results
from runner.job.shipping.evidence import write_evidence
from runner.machine.host import describe_machine
from runner.machine.processes.interrupts import uninterrupted
from runner.results.report import Report, now
from runner.schema.root import Config
from runner.status import Stage, Status

_RUNNING = "Started but not ended: it is still running, or its sweep was killed."


def run_job(config: Config, folder: JobFolder, sweep: SweepResources, listener: Listener | None = None) -> Report:
    """The caller has claimed the folder. Whatever happens, it holds a report afterwards."""
    started = start_report(config, folder)
    try:
        job = resolve(config)
    except UsageError as error:
        report = started.ended(Status.FAILED, Stage.CONFIG, str(error))
        folder.save(report)
        return report
    run, report = JobRun(Context(job, sweep, folder, listener), started), started
    try:
        run.finish(run.load())
        report = run.report()
    except BaseException as error:
        report = run.report(error)
        if not isinstance(error, Exception):
            raise
    finally:
        with uninterrupted():
            run.context.held.close()
            run.save(report)
    return report


def start_report(config: Config, folder: JobFolder) -> Report:
    queued = folder.queue(config, submitted=config.launcher.kind == "slurm")
    started = replace(queued, stage=Stage.RUN, error=_RUNNING, started_at=now(), machine=describe_machine())
    folder.note(started)
    return started


class JobRun:
    """`results` holds what is known after each step, so that a job which fails reports as far as it got."""

    monitor: LoadMonitor

    def __init__(self, context: Context, started: Report) -> None:
        assert context.folder is not None
        self.context, self._folder, self._started = context, context.folder, started
        self.results = Results()

    def load(self) -> ModelProcess:
        context, job = self.context, self.context.job
        context.enter(Stage.CONFIG)
        self.results = Results(identify.versions(context, job.subject.backend))
        settle_request(context)
        placement = admit(context)
        # A server that we did not start cannot be told from other load.
        elsewhere = any(make_backend(variant.backend).runs_elsewhere for variant in job.variants)
        self.monitor = LoadMonitor(
            "off" if elsewhere else job.hardware.isolation,
            placement.cores,
            places_of(context, job.subject, placement),
            context.sweep.pool,
        )
        self.monitor.before_job()

        context.enter(Stage.LOAD)
        check_size(context)
        self.results = replace(self.results, fingerprints=identify.fingerprints(context))
        job = context.job = fit_to_graph(context)
        prepared = prepare(context, placement, job.original)
        self.results = replace(self.results, prepared=prepared)
        built = build(context, prepared, job.subject)
        self.results = replace(self.results, built=built)

        model = ModelProcess(context, prepared, built)
        self.results = replace(self.results, loaded=model.loaded)
        return model

    def finish(self, model: ModelProcess) -> None:
        baseline, pairing = start_baseline(self.context, model)
        self.results = replace(self.results, pairing=pairing)
        measured = measure(self.context, model, baseline, self.monitor)
        checked = check(self.context, model, baseline)
        if measured.load and measured.load.answers and self.context.job.check:
            checked = replace(checked, under_load=measured.load.answers)
        artifacts = write_artifacts(self.context, model, self._folder)
        self.results = replace(self.results, measured=measured, checked=checked, artifacts=artifacts)

    def report(self, error: BaseException | None = None) -> Report:
        if error:
            self.results = replace(self.results, measured=None)
        fault = _as_job_error(error, self.context, self._folder) if error else None
        return make_report(self._started, self.context.job, self.results, fault, now())

    def save(self, report: Report) -> None:
        if name := report.saved.get("folder"):
            write_evidence(self._folder.path / name, report)
        self._folder.save(report, self.results.measured.samples if self.results.measured else None)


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
