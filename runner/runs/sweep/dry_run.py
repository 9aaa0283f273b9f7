"""What a sweep would do, found without loading weights or writing results."""

from runner.errors import JobError
from runner.extras import installs_extras
from runner.job.admission import admit
from runner.job.context import Context, SweepResources
from runner.job.job import resolve
from runner.job.prepare import check_limits, check_size, settle_request
from runner.runs.sweep.plan import PlannedJob
from runner.status import Status


def forecast(job: PlannedJob, resources: SweepResources) -> tuple[str, str]:
    """One of done, unsupported, would fail and to run, with the reason."""
    if job.done:
        return (
            (Status.UNSUPPORTED, job.done.error or "")
            if job.done.status == Status.UNSUPPORTED
            else ("done", job.done.status)
        )
    context = Context(resolve(job.config), resources)
    try:
        with context.held:
            settle_request(context)
            # What a cluster's node can do shows only there.
            if job.config.launcher.kind != "slurm":
                admit(context)
            check_size(context)
            check_limits(context)
    except JobError as error:
        if installs_extras() and error.extra:
            return "to run", f"after installing the {error.extra} extra"
        return Status.UNSUPPORTED if error.status == Status.UNSUPPORTED else "would fail", str(error)
    earlier = job.folder.report()
    if earlier and earlier.disturbed:
        return "to run", "again, since it was disturbed"
    return "to run", f"again, after {earlier.status}" if earlier and earlier.status != Status.INCOMPLETE else ""
