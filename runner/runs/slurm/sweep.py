"""A sweep on a cluster: download on the login node, submit, and follow the jobs."""

import contextlib
import time
from collections.abc import Sequence

from runner.errors import JobError
from runner.files import locked
from runner.job import identify
from runner.job.context import Context
from runner.job.folder import JobFolder
from runner.job.job import resolve
from runner.results.report import Report
from runner.runs.slurm import scheduler
from runner.runs.slurm.submit import submit
from runner.runs.slurm.track import LiveJob, track
from runner.runs.sweep.plan import PlannedJob
from runner.runs.sweep.running import RunningSweep
from runner.views.progress import ProgressView

FIRST_POLL_S = 1.0
# Clusters' admins ask that squeue be called sparingly.
LAST_POLL_S = 15.0
_CANCEL_PATIENCE_S = 5.0


def submit_jobs(jobs: Sequence[PlannedJob], sweep: RunningSweep) -> list[PlannedJob]:
    """Returns the jobs that the queue has no room for yet."""
    to_run = [job for job in jobs if not job.done]
    for job in to_run:
        context = Context(resolve(job.config), sweep.resources, listener=sweep.progress)
        for model in context.job.models:
            # Nodes often have no internet. If this fails, the job tries for itself and reports why.
            if model.spec.source.kind == "hub":
                sweep.progress.begin(model.name)
                with contextlib.suppress(JobError):
                    identify.fetch(context, model)
    held = _submit_unless_queued(to_run, jobs, sweep)
    if held:
        sweep.progress.say(f"Slurm's limit on submitted jobs leaves no room for the other {len(held)} yet.")
    return held


def _submit_unless_queued(
    jobs: list[PlannedJob], batch: Sequence[PlannedJob], sweep: RunningSweep, array_size: int | None = None
) -> list[PlannedJob]:
    """With fail_fast, a job that fails cancels the others of its `batch`."""
    siblings = [job.folder.path.name for job in batch if job.config.fail_fast]
    with locked(sweep.summary.folder / ".plan.lock"):
        if live := track(job.folder for job in jobs):
            sweep.progress.say(f"{len(live)} of the jobs are in Slurm's queue already.")
        new = [job for job in jobs if job.folder not in live and not job.folder.holds_a_result()]
        return submit(new, siblings, sweep.summary.folder, sweep.progress.say, array_size)


def follow(jobs: Sequence[PlannedJob], held: list[PlannedJob], sweep: RunningSweep) -> None:
    """Returns once every job has ended. Those that are `held` are submitted as others leave the queue."""
    submitted = _without(jobs, held)
    pause = FIRST_POLL_S
    for job in jobs:
        if not job.done:
            sweep.hooks.job_starts(job)
    while True:
        try:
            live = track(job.folder for job in submitted)
            ended = [job for job in submitted if job.folder not in live]
            submitted = _without(submitted, ended)
            for job in ended:
                if report := job.folder.report():
                    _show_end(job, report, sweep)
                    was_cancelled = not job.done and report.machine.get("slurm_state") == "CANCELLED"
                    if was_cancelled or job.stops_the_sweep(report):
                        held = []
            if ended:
                sweep.summary.update()
            if held:
                still_held = _submit_unless_queued(held, jobs, sweep, array_size=max(1, len(ended)))
                submitted += _without(held, still_held)
                held = still_held
        except scheduler.SlurmError as error:
            sweep.progress.say(f"{error} Still waiting.")
            time.sleep(LAST_POLL_S)
            continue
        if not submitted and not held:
            return
        _show_queue(list(live.values()), len(held), sweep.progress)
        time.sleep(pause)
        pause = min(pause * 1.1, LAST_POLL_S)


def _show_end(job: PlannedJob, report: Report, sweep: RunningSweep) -> None:
    sweep.progress.begin(job.label, None if job.done else job.folder.log)
    sweep.progress.end(job.label, report, " (done before)" if job.done else "")
    if not job.done:
        sweep.hooks.job_ends(job, report)


def _show_queue(live: list[LiveJob], held: int, progress: ProgressView) -> None:
    running = sum(job.is_running for job in live)
    reasons = sorted({job.detail for job in live if not job.is_running})
    rest = f", {held} waiting for room in the queue" if held else ""
    progress.begin(f"{running} running, {len(live) - running} queued {' '.join(reasons)}{rest}")
    progress.stage("Slurm")


def _without(jobs: Sequence[PlannedJob], others: Sequence[PlannedJob]) -> list[PlannedJob]:
    folders = {job.folder for job in others}
    return [job for job in jobs if job.folder not in folders]


def cancel_jobs(folders: Sequence[JobFolder]) -> int:
    """Cancels those that Slurm still has, and gives them a moment to end so that their rows say why."""
    live = track(folders)
    scheduler.cancel(job.job_id for job in live.values())
    deadline = time.monotonic() + _CANCEL_PATIENCE_S
    while track(live) and time.monotonic() < deadline:
        time.sleep(0.5)
    return len(live)
