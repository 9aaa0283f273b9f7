"""Where submitted jobs stand. One that left the queue without a report gets its row here."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from runner.files import read_text
from runner.job.folder import JobFolder
from runner.results.report import Report
from runner.runs.slurm import scheduler
from runner.runs.slurm.ticket import Ticket, read_ticket
from runner.status import Status

_RESUME = "Run the sweep again to resume."
_ENDINGS = {
    "CANCELLED": (Status.INCOMPLETE, f"Cancelled in Slurm. {_RESUME}"),
    "PREEMPTED": (Status.INCOMPLETE, f"Pre-empted by another Slurm job. {_RESUME}"),
    "TIMEOUT": (Status.TIMEOUT, "Slurm's time limit ran out. Raise hardware.slurm.time."),
    "DEADLINE": (Status.TIMEOUT, f"Slurm's deadline passed. {_RESUME}"),
    "OUT_OF_MEMORY": (Status.OOM, "Slurm killed it for lack of memory. Raise hardware.slurm.memory."),
    "NODE_FAIL": (Status.CRASHED, f"Its node failed. {_RESUME}"),
}
# What slurmstepd writes in the log, for when Slurm has forgotten the job and keeps no accounts.
_LOG_SIGNS = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO PREEMPTION": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "oom-kill": "OUT_OF_MEMORY",
    "oom_kill": "OUT_OF_MEMORY",
    "CANCELLED AT": "CANCELLED",
}


@dataclass
class LiveJob:
    job_id: str
    is_running: bool
    # Its node, or why it waits.
    detail: str


def track(folders: Iterable[JobFolder]) -> dict[JobFolder, LiveJob]:
    """The jobs that Slurm still has. Asks Slurm only if a job has been submitted and is not settled."""
    open_jobs = {}
    for folder in folders:
        ticket = read_ticket(folder.path)
        if ticket and _unsettled(folder.report()):
            open_jobs[folder] = ticket
    if not open_jobs:
        return {}
    queue = scheduler.queue()
    live = {}
    for folder, ticket in open_jobs.items():
        state, detail = queue.get(ticket.job_id, (None, ""))
        # A completed job has written its report, which a network file system may be slow to show.
        if state in (*scheduler.LIVE, "COMPLETED"):
            live[folder] = LiveJob(ticket.job_id, state not in ("PENDING", "CONFIGURING"), detail)
        else:
            _settle(folder, ticket, state)
    return live


def _unsettled(report: Report | None) -> bool:
    return report is not None and report.status == Status.INCOMPLETE and "slurm_state" not in report.machine


def _settle(folder: JobFolder, ticket: Ticket, state: str | None) -> None:
    with folder.claim() as claimed:
        # Read again: the job may have ended, or been submitted anew, since the first look.
        report = folder.report()
        if not claimed or report is None or not _unsettled(report) or read_ticket(folder.path) != ticket:
            return
        state, status, error = why_it_ended(ticket, state, folder.path / ticket.log)
        report = replace(report, machine={**report.machine, "slurm_state": state})
        folder.save(report.ended(status, report.stage, error))


def why_it_ended(ticket: Ticket, state: str | None, log: Path) -> tuple[str, Status, str]:
    """Its state in Slurm, its status and the reason in words. `state` is that in the queue, if it is still there."""
    state = _final_state(state or scheduler.accounted_state(ticket.job_id), log)
    if state in _ENDINGS:
        return state, *_ENDINGS[state]
    last_line = "".join(read_text(log).splitlines()[-1:])[:200]
    error = f"Slurm job {ticket.job_id} ended as {state} without a report ({last_line}). See {os.path.normpath(log)}."
    return state, Status.CRASHED, error


def _final_state(from_slurm: str | None, log: Path) -> str:
    if from_slurm and from_slurm in _ENDINGS:
        return from_slurm
    # A job that we stopped cleanly on SIGTERM may count as failed; the log says why it was stopped.
    text = read_text(log)
    for sign, state in _LOG_SIGNS.items():
        if sign in text:
            return state
    if from_slurm:
        return from_slurm
    # A job that never started has no log, and only a cancellation takes such a job from the queue.
    return "UNKNOWN" if log.exists() else "CANCELLED"
