"""Where submitted jobs stand. One that left the queue without a report gets its row here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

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
class Live:
    job_id: str
    state: str  # queued or running
    # Its node, or why it waits.
    detail: str


def track(folders: Iterable[JobFolder]) -> dict[JobFolder, Live]:
    """The jobs that Slurm still has. Asks Slurm only if a job has been submitted and is not settled."""
    open_jobs = {
        folder: ticket for folder in folders if (ticket := read_ticket(folder.path)) and _unsettled(folder.report())
    }
    if not open_jobs:
        return {}
    queue = scheduler.queue()
    live = {}
    for folder, ticket in open_jobs.items():
        state, detail = queue.get(ticket.job_id, (None, ""))
        # A completed job has written its report, which a network file system may be slow to show.
        if state in (*scheduler.LIVE, "COMPLETED"):
            live[folder] = Live(ticket.job_id, "queued" if state in ("PENDING", "CONFIGURING") else "running", detail)
        else:
            _settle(folder, ticket, state)
    return live


def _unsettled(report: Report | None) -> bool:
    return report is not None and report.status == Status.INCOMPLETE and "slurm_state" not in report.machine


def _settle(folder: JobFolder, ticket: Ticket, state: str | None) -> None:
    with folder.claim() as ours:
        # Read again: the job may have ended, or been submitted anew, since the first look.
        report = folder.report()
        if not ours or report is None or not _unsettled(report) or read_ticket(folder.path) != ticket:
            return
        log = read_text(folder.path / ticket.log)
        signs = (known for sign, known in _LOG_SIGNS.items() if sign in log)
        # A job that never started has no log, and only a cancellation takes such a job from the queue.
        never_started = None if (folder.path / ticket.log).exists() else "CANCELLED"
        told = state or scheduler.accounted_state(ticket.job_id)
        # A job that we stopped cleanly on SIGTERM may count as failed; the log says why it was stopped.
        state = (told if told in _ENDINGS else next(signs, told)) or never_started or "UNKNOWN"
        last_words = "".join(log.splitlines()[-1:])[:200]
        status, error = _ENDINGS.get(
            state,
            (
                Status.CRASHED,
                f"Slurm job {ticket.job_id} ended as {state} without a report ({last_words}). See {ticket.log}.",
            ),
        )
        folder.save(
            replace(report, machine={**report.machine, "slurm_state": state}).ended(status, report.stage, error)
        )
