"""Hands jobs to Slurm: one array for each hardware preset, in parts where the cluster's limits ask for that.

Hydra's plugin supplies the settings, and submitit the submission. The plugin's own launch loop is not used: it blocks,
waits for ever on a cancelled job without accounting, and composes configs again on the node.
"""

import contextlib
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from runner.errors import UsageError
from runner.extras import require_extra
from runner.files import digest
from runner.machine.processes.interrupts import uninterrupted
from runner.runs.slurm import scheduler
from runner.runs.slurm.node import run_on_node
from runner.runs.slurm.resources import executor_parameters, sbatch_defaults
from runner.runs.slurm.ticket import Ticket
from runner.runs.sweep.plan import PlannedJob
from runner.schema.root import Config
from runner.status import Stage, Status

LOG_FOLDER = ".slurm"
# As in QOSMaxSubmitJobPerUserLimit and AssocGrpSubmitJobsLimit.
_SUBMIT_LIMIT = re.compile("(Max|Grp)Submit")


def check_submittable(configs: Sequence[Config]) -> None:
    require_extra("slurm", "launcher=slurm", UsageError)
    for config in configs:
        executor_parameters(config)
    first = configs[0]
    if re.search(r"[%\\\n]", str(Path(first.output_dir or "").expanduser().resolve())):
        raise UsageError("output_dir: Slurm reads % and \\ in a path as patterns. Choose a path without them.")
    if not first.waits and any(config.delete_cache for config in configs):
        raise UsageError("delete_cache needs launcher.wait=true on Slurm, since the jobs share one download.")
    if not first.dry_run and not scheduler.installed():
        raise UsageError(
            "launcher=slurm needs Slurm, and sbatch is not on the PATH. Run this on the cluster's login node."
        )


def submit(
    jobs: Sequence[PlannedJob],
    siblings: list[str],
    output: Path,
    say: Callable[[str], None],
    array_size: int | None = None,
) -> list[PlannedJob]:
    """Returns the jobs that the queue has no room for yet. An array holds at most `array_size` jobs.

    An array that Slurm refuses for any other reason becomes failed rows, and the rest go on.
    """
    held: list[PlannedJob] = []
    for group in _groups(jobs):
        size = min(scheduler.max_array_size(), array_size or len(group))
        while group and size:
            array = group[:size]
            try:
                if job_id := _submit_array(array, siblings, output):
                    say(f"Submitted {len(array)} for hardware={array[0].config.hardware.name} as Slurm job {job_id}.")
                group = group[size:]
            except _NoRoom:
                # Only accounting knows the limit, and users often may not read it.
                size = len(array) // 2
        held += group
    return held


class _NoRoom(Exception):
    pass


def _submit_array(array: list[PlannedJob], siblings: list[str], output: Path) -> str | None:
    import submitit

    with uninterrupted():
        reports = [job.folder.queue(job.config) for job in array]
        try:
            with executor_for(array[0].config, output) as executor:
                paths = [str(job.folder.path.resolve()) for job in array]
                handles = executor.map_array(run_on_node, paths, [siblings] * len(array))
        except submitit.core.utils.FailedJobError as error:
            if _SUBMIT_LIMIT.search(reason := " ".join(str(error).split())):
                raise _NoRoom from error
            for job, report in zip(array, reports, strict=True):
                refusal = f"Slurm refused the job ({reason}). Check hardware.slurm."
                job.folder.save(report.ended(Status.FAILED, Stage.SUBMIT, refusal))
            return None
        for job, handle in zip(array, handles, strict=True):
            log = os.path.relpath(handle.paths.stdout, job.folder.path.resolve())
            Ticket(handle.job_id, log).write(job.folder.path)
    return handles[0].job_id.partition("_")[0]


@contextlib.contextmanager
def executor_for(config: Config, output: Path) -> Iterator[Any]:
    """submitit's, which asks for the config's resources."""
    import submitit

    logging.getLogger("submitit").setLevel(logging.ERROR)
    executor = submitit.AutoExecutor(folder=(output / LOG_FOLDER).resolve(), cluster="slurm")
    cluster = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SLURM_CLUSTERS"))}
    variables = cluster | sbatch_defaults(config)
    # The variables of an allocation that we submit from would bind the new jobs to it.
    with warnings.catch_warnings(action="ignore"), submitit.helpers.clean_env():
        executor.update_parameters(**executor_parameters(config))
        # A cluster that enforces wckeys would refuse submitit's own. Only the inner executor takes None.
        executor._executor.update_parameters(wckey=None)
        os.environ.update(variables)
        yield executor


def _groups(jobs: Sequence[PlannedJob]) -> list[list[PlannedJob]]:
    """Jobs that ask Slurm for the same."""
    groups: dict[str, list[PlannedJob]] = {}
    for job in jobs:
        asked = [job.config.hardware.name, executor_parameters(job.config), job.config.hardware.slurm.time is None]
        groups.setdefault(digest(asked), []).append(job)
    return list(groups.values())
