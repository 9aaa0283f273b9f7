"""A sweep on a cluster: download on the login node, submit, and follow the jobs."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from runner.errors import JobError
from runner.files import locked
from runner.job import identify
from runner.job.context import Context, SweepResources
from runner.job.folder import JobFolder
from runner.job.job import resolve
from runner.results.report import Report
from runner.runs.slurm import scheduler
from runner.runs.slurm.submit import submit
from runner.runs.slurm.track import track
from runner.runs.sweep.hooks import Hooks
from runner.runs.sweep.plan import PlannedJob
from runner.runs.sweep.summary import Summary
from runner.status import FAULTS, Status
from runner.views.progress import ProgressView

_FIRST_POLL_S = 1.0
# Clusters' admins ask that squeue be called sparingly.
_LAST_POLL_S = 15.0
_CANCEL_PATIENCE_S = 5.0


def submit_sweep(
    jobs: Sequence[PlannedJob], output: Path, resources: SweepResources, progress: ProgressView
) -> list[PlannedJob]:
    """Returns the jobs that the queue has no room for yet."""
    for job in jobs:
        context = Context(resolve(job.config), resources, listener=progress)
        for model in context.job.models:
            # Nodes often have no internet. If this fails, the job tries for itself and reports why.
            if not job.done and model.spec.source.kind == "hub":
                progress.begin(model.name)
                with contextlib.suppress(JobError):
                    identify.fetch(context, model)
    if held := _submit_fresh([job for job in jobs if not job.done], jobs, output, progress):
        progress.say(f"Slurm's limit on submitted jobs leaves no room for the other {len(held)} yet.")
    return held


def _submit_fresh(
    jobs: list[PlannedJob], sweep: Sequence[PlannedJob], output: Path, progress: ProgressView, most: int | None = None
) -> list[PlannedJob]:
    siblings = [job.folder.path.name for job in sweep if job.config.fail_fast]
    with locked(output / ".plan.lock"):
        if live := track(job.folder for job in jobs):
            progress.say(f"{len(live)} of the jobs are in Slurm's queue already.")
        fresh = [job for job in jobs if job.folder not in live and not job.folder.holds_a_result()]
        return submit(fresh, siblings, output, progress.say, most)


def _stops_the_sweep(job: PlannedJob, report: Report) -> bool:
    failed = job.config.fail_fast and report.status in (*FAULTS, Status.MISMATCH)
    return not job.done and (failed or report.machine.get("slurm_state") == "CANCELLED")


def follow(
    jobs: Sequence[PlannedJob], held: list[PlannedJob], summary: Summary, progress: ProgressView, hooks: Hooks
) -> None:
    """Until every job has ended. Those that are `held` are submitted as others leave the queue."""
    waiting, pause = _without(jobs, held), _FIRST_POLL_S
    for job in jobs:
        if not job.done:
            hooks.job_starts(job)
    while True:
        try:
            live = track(job.folder for job in waiting)
            ended, waiting = _without(waiting, still := [job for job in waiting if job.folder in live]), still
            for job in ended:
                if report := job.folder.report():
                    progress.begin(job.label, None if job.done else job.folder.log)
                    progress.end(job.label, report, " (done before)" if job.done else "")
                    if not job.done:
                        hooks.job_ends(job, report)
                    held = [] if _stops_the_sweep(job, report) else held
            if ended:
                summary.update()
            if held:
                left = _submit_fresh(held, jobs, summary.folder, progress, most=max(1, len(ended)))
                waiting, held = waiting + _without(held, left), left
        except scheduler.SlurmError as error:
            progress.say(f"{error} Still waiting.")
            time.sleep(_LAST_POLL_S)
            continue
        if not waiting and not held:
            return
        running = sum(item.state == "running" for item in live.values())
        reasons = sorted({item.detail for item in live.values() if item.state == "queued"})
        rest = f", {len(held)} waiting for room in the queue" if held else ""
        progress.begin(f"{running} running, {len(live) - running} queued {' '.join(reasons)}{rest}")
        progress.stage("Slurm")
        time.sleep(pause)
        pause = min(pause * 1.1, _LAST_POLL_S)


def _without(jobs: Sequence[PlannedJob], others: Sequence[PlannedJob]) -> list[PlannedJob]:
    folders = {job.folder for job in others}
    return [job for job in jobs if job.folder not in folders]


def cancel_jobs(folders: Sequence[JobFolder]) -> int:
    """Cancels those that Slurm still has, and gives them a moment to end so that their rows say why."""
    live = track(folders)
    scheduler.cancel(item.job_id for item in live.values())
    deadline = time.monotonic() + _CANCEL_PATIENCE_S
    while track(live) and time.monotonic() < deadline:
        time.sleep(0.5)
    return len(live)
