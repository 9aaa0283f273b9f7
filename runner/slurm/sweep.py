"""A sweep on a cluster: download on the login node, submit, and follow the jobs."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from runner.errors import JobError
from runner.files import locked
from runner.jobs import identify
from runner.jobs.context import Context, SweepResources
from runner.jobs.folder import JobFolder
from runner.jobs.job import resolve
from runner.slurm import scheduler
from runner.slurm.submit import submit
from runner.slurm.track import track
from runner.sweep.plan import PlannedJob
from runner.sweep.summary import Summary
from runner.views.progress import ProgressView

_FIRST_POLL_S = 1.0
# Clusters' admins ask that squeue be called sparingly.
_LAST_POLL_S = 15.0
_CANCEL_PATIENCE_S = 5.0


def submit_sweep(jobs: Sequence[PlannedJob], output: Path, resources: SweepResources, progress: ProgressView) -> None:
    for job in jobs:
        context = Context(resolve(job.config), resources, listener=progress)
        for model in context.job.models:
            # Nodes often have no internet. If this fails, the job tries for itself and reports why.
            if not job.done and model.spec.source.kind == "hub":
                progress.begin(model.name)
                with contextlib.suppress(JobError):
                    identify.fetch(context, model)
    with locked(output / ".plan.lock"):
        live = track(job.folder for job in jobs if not job.done)
        if live:
            progress.say(f"{len(live)} of the jobs are in Slurm's queue already.")
        fresh = [job for job in jobs if not job.done and job.folder not in live and not job.folder.holds_a_result()]
        for sentence in submit(fresh, output):
            progress.say(sentence)


def follow(jobs: Sequence[PlannedJob], summary: Summary, progress: ProgressView) -> None:
    waiting, pause = list(jobs), _FIRST_POLL_S
    while True:
        try:
            live = track(job.folder for job in waiting)
        except scheduler.SlurmError as error:
            progress.say(f"{error} Still waiting.")
            time.sleep(_LAST_POLL_S)
            continue
        if ended := [job for job in waiting if job.folder not in live]:
            for job in ended:
                if report := job.folder.report():
                    progress.begin(job.label, None if job.done else job.folder.log)
                    progress.end(job.label, report, " (done before)" if job.done else "")
            summary.update()
            waiting = [job for job in waiting if job.folder in live]
        if not waiting:
            return
        running = sum(item.state == "running" for item in live.values())
        reasons = sorted({item.detail for item in live.values() if item.state == "queued"})
        progress.begin(f"{running} running, {len(live) - running} queued {' '.join(reasons)}")
        progress.stage("Slurm")
        time.sleep(pause)
        pause = min(pause * 1.1, _LAST_POLL_S)


def cancel_jobs(folders: Sequence[JobFolder]) -> int:
    """Cancels those that Slurm still has, and gives them a moment to end so that their rows say why."""
    live = track(folders)
    scheduler.cancel(item.job_id for item in live.values())
    deadline = time.monotonic() + _CANCEL_PATIENCE_S
    while track(live) and time.monotonic() < deadline:
        time.sleep(0.5)
    return len(live)
