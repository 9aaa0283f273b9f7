"""Gives each job its folder, and finds out which jobs are done already."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.config.naming import job_name
from runner.errors import JobError
from runner.files import locked
from runner.job import identify
from runner.job.context import Context, SweepResources
from runner.job.folder import JobFolder
from runner.job.job import resolve
from runner.job.results import Fingerprints
from runner.machine.host import describe_machine
from runner.results.report import JOB_NAME, Report
from runner.runs.sweep.labels import job_labels
from runner.schema.root import Config
from runner.status import FAULTS, MEASURED, Status

_TRIES = 3


@dataclass
class PlannedJob:
    config: Config
    folder: JobFolder
    # The settings that tell it from the sweep's other jobs.
    label: str
    # Its report, if it need not run.
    done: Report | None = None

    def stops_the_sweep(self, report: Report) -> bool:
        return self.config.fail_fast and not self.done and report.status in (*FAULTS, Status.MISMATCH)


def plan(configs: Sequence[Config], output: Path, resources: SweepResources) -> list[PlannedJob]:
    """Reads the folder, and writes nothing."""
    # By the job's name, then by the number of its run. A rerun gets the folder NAME-2, and so on.
    runs: dict[str, dict[int, JobFolder]] = {}
    for path in output.glob("*"):
        if name := JOB_NAME.fullmatch(path.name):
            runs.setdefault(name["base"], {})[int(name["run"] or 1)] = JobFolder(path)
    jobs = []
    for config, label in zip(configs, job_labels(configs), strict=True):
        first = output / job_name(config)
        folder, done = _choose(config, runs.get(first.name) or {1: JobFolder(first)}, first, resources)
        jobs.append(PlannedJob(config, folder, label, done))
    return jobs


def _choose(
    config: Config, runs: dict[int, JobFolder], first: Path, resources: SweepResources
) -> tuple[JobFolder, Report | None]:
    """The job's folder, and its report if the job need not run."""
    newest = runs[max(runs)]
    measured = newest.holds_a_result()
    if not config.rerun:
        # A newest run without a result is what an interrupted or failed rerun left, and is taken up again.
        candidates = [runs[number] for number in sorted(runs, reverse=True)] if measured else [newest]
        for folder in candidates:
            report = folder.report()
            if report and _still_holds(report, config, resources):
                return folder, report
    if measured:
        return JobFolder(first.with_name(f"{first.name}-{max(runs) + 1}")), None
    return newest, None


def announce(jobs: Sequence[PlannedJob], output: Path) -> None:
    """From here on every job has a row, even if the sweep is killed."""
    with locked(output / ".plan.lock"):
        for job in jobs:
            if not job.done and not job.folder.path.exists():
                job.folder.queue(job.config)


def _still_holds(report: Report, config: Config, resources: SweepResources) -> bool:
    """Whether the report is about today's weights, examples and libraries."""
    if report.status not in (*MEASURED, Status.UNSUPPORTED) or report.disturbed:
        return False
    context = Context(resolve(config), resources)
    for _ in range(_TRIES):
        try:
            return _is_current(report, context)
        except JobError as error:
            # That the worker was killed while it looked says nothing about the result.
            if error.status not in (Status.CRASHED, Status.OOM):
                break
    return False


def _is_current(report: Report, context: Context) -> bool:
    job = context.job
    # An earlier release judged it on the examples that calibrated it.
    if job.held_out and report.settings.get("backend.hold_out") is False:
        return False
    versions = identify.versions(context, job.subject.backend)
    # A library that was installed since cannot have changed a result, but may lift a refusal.
    if report.status == Status.UNSUPPORTED:
        here = describe_machine()
        same_machine = job.launch.kind == "slurm" or all(
            report.machine.get(key) == here.get(key) for key in ("cpu", "allowed_cores", "gpus")
        )
        if versions != report.versions or not same_machine:
            return False
    if not report.versions.items() <= versions.items():
        return False
    if job.baseline and (stored_versions := report.baseline.get("versions")):
        baseline_versions = identify.versions(context, job.baseline.backend, job.baseline.python)
        if not stored_versions.items() <= baseline_versions.items():
            return False
    if "fingerprint" not in report.model:
        return True
    stored = Fingerprints(report.model["fingerprint"], report.model.get("other_fingerprints", {}))
    return stored == identify.fingerprints(context)
