"""What runs on a cluster's node: one job, from the config that was written when it was submitted."""

import contextlib
import signal
import sys
from pathlib import Path

import yaml

from runner.config.typed import to_config
from runner.errors import StorageError
from runner.job.context import SweepResources
from runner.job.folder import JobFolder
from runner.job.run import run_job
from runner.machine.processes.interrupts import interruptible
from runner.results.report import CONFIG_FILE
from runner.runs.slurm import scheduler
from runner.runs.slurm.ticket import read_ticket
from runner.runs.sweep.summary import Summary
from runner.status import Status


def run_on_node(path: str, siblings: list[str]) -> None:
    """Exits with 1 unless the job is ok or unsupported, so that Slurm's own state tells the truth."""
    folder = JobFolder(Path(path))
    config = to_config(yaml.safe_load((folder.path / CONFIG_FILE).read_bytes()))
    # submitit would raise in the middle of a job on this warning, and it ignores SIGTERM, which we need.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    try:
        with interruptible(), contextlib.closing(SweepResources()) as resources, folder.claim(wait=True):
            report = folder.report() if folder.holds_a_result() else run_job(config, folder, resources)
    except KeyboardInterrupt:
        sys.exit(1)
    finally:
        with contextlib.suppress(StorageError):
            summary = Summary(folder.path.parent)
            # The last job to end also writes the other views.
            if all(row.status != Status.INCOMPLETE for row in summary.write(csv_only=True).rows):
                summary.write()
    if report and report.status not in (Status.OK, Status.UNSUPPORTED):
        print(f"{report.status} at {report.stage}: {report.error}", file=sys.stderr)
        if config.fail_fast:
            tickets = (read_ticket(folder.path.with_name(name)) for name in siblings if name != folder.path.name)
            with contextlib.suppress(scheduler.SlurmError):
                scheduler.cancel(ticket.job_id for ticket in tickets if ticket)
        sys.exit(1)
