"""What each job of a sweep would do, found without loading weights or writing results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.errors import JobError
from runner.extras import installs_extras
from runner.job.admission import admit
from runner.job.context import Context, SweepResources
from runner.job.job import resolve
from runner.job.prepare import check_limits, check_size, settle_request
from runner.runs.sweep.outlook import Forecast, Outlook
from runner.runs.sweep.plan import PlannedJob, plan
from runner.schema.root import Config
from runner.status import Status


def forecasts(configs: Sequence[Config], resources: SweepResources) -> Iterator[Forecast]:
    # Without an output_dir, the sweep would start a folder that has no jobs yet.
    output = Path(configs[0].output_dir or "outputs/<date>_<time>").expanduser()
    for job in plan(configs, output, resources):
        yield _forecast(job, resources)


def _forecast(job: PlannedJob, resources: SweepResources) -> Forecast:
    if job.done and job.done.status == Status.UNSUPPORTED:
        return Forecast(Outlook.UNSUPPORTED, job.done.error or "")
    if job.done:
        return Forecast(Outlook.DONE, job.done.status)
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
            return Forecast(Outlook.TO_RUN, f"after installing the {error.extra} extra")
        if error.status == Status.UNSUPPORTED:
            return Forecast(Outlook.UNSUPPORTED, str(error))
        return Forecast(Outlook.WOULD_FAIL, str(error))
    earlier = job.folder.report()
    if earlier and earlier.disturbed:
        return Forecast(Outlook.TO_RUN, "again, since it was disturbed")
    if earlier and earlier.status != Status.INCOMPLETE:
        return Forecast(Outlook.TO_RUN, f"again, after {earlier.status}")
    return Forecast(Outlook.TO_RUN)
