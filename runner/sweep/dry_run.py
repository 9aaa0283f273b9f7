"""What a sweep would do, found without loading weights or writing results."""

import dataclasses
import os
from pathlib import Path

from runner.errors import JobError
from runner.jobs.context import Context, Shared
from runner.jobs.preparation import check_backend, check_limits, check_size
from runner.machine.host import claim
from runner.status import Status
from runner.sweep.plan import Job


def forecast(job: Job, shared: Shared) -> tuple[str, str]:
    """One of done, unsupported, would fail and to run, with the reason."""
    if job.done:
        return (
            (Status.UNSUPPORTED, job.done.error or "")
            if job.done.status == Status.UNSUPPORTED
            else ("done", job.done.status)
        )
    config = job.config
    context = Context(config, shared, Path(os.devnull))
    try:
        # What a cluster's node can do shows only there.
        if config.launcher.kind != "slurm":
            check_backend(context, dataclasses.asdict(config.backend), claim(config.hardware), model=config.model)
        check_size(context)
        check_limits(context)
    except JobError as error:
        return Status.UNSUPPORTED if error.status == Status.UNSUPPORTED else "would fail", str(error)
    earlier = job.folder.report()
    return "to run", f"again, after {earlier.status}" if earlier and earlier.status != Status.INCOMPLETE else ""
