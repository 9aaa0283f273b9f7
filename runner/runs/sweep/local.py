"""Runs a sweep's jobs on this machine, one at a time."""

import time
from collections import deque
from collections.abc import Sequence

from runner.job.context import SweepResources
from runner.job.run import run_job
from runner.results.report import Report, now
from runner.runs.sweep.hooks import Hooks
from runner.runs.sweep.plan import PlannedJob
from runner.runs.sweep.summary import Summary
from runner.status import FAULTS, Status
from runner.views.progress import ProgressView

_POLL_S = 0.5


def run_here(
    jobs: Sequence[PlannedJob], resources: SweepResources, summary: Summary, progress: ProgressView, hooks: Hooks
) -> None:
    began = now()
    waiting = deque(jobs)
    busy = 0
    while waiting:
        job = waiting.popleft()
        report = job.done or _run_unless_taken(job, resources, progress, hooks, began)
        if report is None:
            # Another sweep into this folder is running it. Look again after the others.
            waiting.append(job)
            if (busy := busy + 1) >= len(waiting):
                progress.begin(job.label)
                progress.stage("waiting for another sweep")
                time.sleep(_POLL_S)
            continue
        busy = 0
        progress.end(job.label, report, " (done before)" if job.done else "")
        if not job.done:
            summary.update()
        for repo in () if resources.has_more_jobs else resources.downloads.repos():
            if all(
                repo not in (other.config.model, other.config.reference, other.config.baseline_model)
                for other in waiting
            ):
                resources.downloads.delete(repo)
        if job.config.fail_fast and not job.done and report.status in (*FAULTS, Status.MISMATCH):
            progress.say("Stopped at the first failure, as fail_fast asks.")
            return


def _run_unless_taken(
    job: PlannedJob, resources: SweepResources, progress: ProgressView, hooks: Hooks, began: str
) -> Report | None:
    with job.folder.claim() as ours:
        if not ours:
            return None
        report = job.folder.report()
        if report and (
            job.folder.holds_a_result() or (report.status != Status.INCOMPLETE and (report.finished_at or "") > began)
        ):
            job.done = report
            return report
        inline = job.config.launcher.kind == "inline"
        progress.begin(job.label, None if inline else job.folder.log)
        hooks.job_starts(job)
        hooks.job_ends(job, report := run_job(job.config, job.folder, resources, progress))
        return report
