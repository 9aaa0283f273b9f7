"""Hands jobs to Slurm: one array for each hardware preset.

Hydra's plugin supplies the settings, and submitit the submission. The plugin's own launch loop is not used: it blocks,
waits for ever on a cancelled job without accounting, and composes configs again on the node.
"""

import contextlib
import logging
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.codec import JsonObject
from runner.errors import UsageError
from runner.extras import missing_extra
from runner.files import digest
from runner.processes.interrupts import uninterrupted
from runner.schema.launchers import SlurmOptions
from runner.schema.root import Config
from runner.slurm import scheduler
from runner.slurm.node import run_on_node
from runner.slurm.resources import executor_parameters
from runner.slurm.ticket import Ticket
from runner.status import Stage, Status
from runner.sweep.plan import PlannedJob

LOG_FOLDER = ".slurm"
# Slurm's default MaxArraySize.
_MAX_ARRAY = 1000


def check_submittable(configs: Sequence[Config]) -> None:
    if remedy := missing_extra("slurm"):
        raise UsageError(f"launcher=slurm {remedy}")
    for config in configs:
        executor_parameters(config)
    first = configs[0]
    if re.search(r"[%\\\n]", str(Path(first.output_dir or "").expanduser().resolve())):
        raise UsageError("output_dir: Slurm reads % and \\ in a path as patterns. Choose a path without them.")
    if (
        isinstance(first.launcher, SlurmOptions)
        and not first.launcher.wait
        and any(config.delete_cache for config in configs)
    ):
        raise UsageError("delete_cache needs launcher.wait=true on Slurm, since the jobs share one download.")
    if not first.dry_run and not scheduler.installed():
        raise UsageError(
            "launcher=slurm needs Slurm, and sbatch is not on the PATH. Run this on the cluster's login node."
        )


def submit(jobs: Sequence[PlannedJob], output: Path) -> Iterator[str]:
    """Yields a sentence for each array. One that Slurm refuses becomes failed rows, and the rest go on."""
    import submitit

    logging.getLogger("submitit").setLevel(logging.ERROR)
    names = [job.folder.path.name for job in jobs] if jobs and jobs[0].config.fail_fast else []
    for parameters, array in _arrays(jobs):
        executor = submitit.AutoExecutor(folder=(output / LOG_FOLDER).resolve(), cluster="slurm")
        hardware = array[0].config.hardware.name
        with uninterrupted(), warnings.catch_warnings(action="ignore"):
            reports = [job.folder.queue(job.config) for job in array]
            try:
                executor.update_parameters(**parameters)
                with _outside_any_allocation():
                    handles = executor.map_array(
                        run_on_node, [str(job.folder.path.resolve()) for job in array], [names] * len(array)
                    )
            except submitit.core.utils.FailedJobError as error:
                reason = " ".join(str(error).split())
                for job, report in zip(array, reports, strict=True):
                    refusal = f"Slurm refused the job ({reason}). Check hardware.slurm."
                    job.folder.save(report.ended(Status.FAILED, Stage.SUBMIT, refusal))
                continue
            for job, handle in zip(array, handles, strict=True):
                log = os.path.relpath(handle.paths.stdout, job.folder.path.resolve())
                Ticket(handle.job_id, log).write(job.folder.path)
        yield f"Submitted {len(array)} for hardware={hardware} as Slurm job {handles[0].job_id.partition('_')[0]}."


@contextlib.contextmanager
def _outside_any_allocation() -> Iterator[None]:
    """The variables of an allocation that we submit from would bind the new jobs to it."""
    import submitit

    cluster = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SLURM_CLUSTERS"))}
    with submitit.helpers.clean_env():
        os.environ.update(cluster)
        yield


def _arrays(jobs: Sequence[PlannedJob]) -> Iterator[tuple[JsonObject, list[PlannedJob]]]:
    groups: dict[str, tuple[JsonObject, list[PlannedJob]]] = {}
    for job in jobs:
        parameters = executor_parameters(job.config)
        groups.setdefault(digest([job.config.hardware.name, parameters]), (parameters, []))[1].append(job)
    for parameters, group in groups.values():
        for start in range(0, len(group), _MAX_ARRAY):
            yield parameters, group[start : start + _MAX_ARRAY]
