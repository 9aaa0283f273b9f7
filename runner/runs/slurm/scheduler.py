"""Slurm's commands. squeue comes first, since many clusters have no accounting and so no sacct."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable

_TIMEOUT_S = 60
# Slurm's default MaxArraySize, less one.
_MAX_ARRAY = 1000
# Users set these to filter and lay out what the commands print.
_OUTPUT_VARIABLES = ("SQUEUE_", "SACCT_", "SCANCEL_", "SCONTROL_")
# A job in any other state has ended.
LIVE = (
    "PENDING",
    "CONFIGURING",
    "RUNNING",
    "COMPLETING",
    "SUSPENDED",
    "STOPPED",
    "REQUEUED",
    "REQUEUE_HOLD",
    "RESIZING",
    "SIGNALING",
    "STAGE_OUT",
)


class SlurmError(Exception):
    pass


def installed() -> bool:
    return shutil.which("sbatch") is not None


def queue() -> dict[str, tuple[str, str]]:
    """By job id: the job's state, and its node or why it waits. Slurm forgets a job some minutes after its end."""
    lines = _run("squeue", "--all", "--array", "--noheader", "--states=all", "--name=runner", "--format=%i|%T|%R")
    jobs = {}
    for line in lines:
        if line.count("|") >= 2:
            job_id, state, detail = line.strip().split("|", 2)
            jobs[job_id] = (state, detail)
    return jobs


def accounted_state(job_id: str) -> str | None:
    try:
        lines = _run("sacct", "--jobs", job_id, "--allocations", "--noheader", "--parsable2", "--format=State")
    except SlurmError:
        return None
    return next((line.split()[0] for line in lines if line.strip()), None)


def max_array_size() -> int:
    try:
        config = "\n".join(_run("scontrol", "show", "config"))
    except SlurmError:
        return _MAX_ARRAY
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)([0-9]+)", config)
    # A size of 0 forbids arrays, and one job goes without.
    return max(1, min([_MAX_ARRAY, *map(int, limits)]))


def cancel(job_ids: Iterable[str]) -> None:
    if ids := list(job_ids):
        _run("scancel", *ids)


def _run(*command: str) -> list[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OUTPUT_VARIABLES)}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_TIMEOUT_S, stdin=subprocess.DEVNULL, env=environment
        )
    except FileNotFoundError as error:
        raise SlurmError(f"{command[0]} is not on the PATH. Run this on the cluster's login node.") from error
    except subprocess.TimeoutExpired as error:
        raise SlurmError(f"{command[0]} did not answer in {_TIMEOUT_S} s. Try again later.") from error
    if done.returncode:
        raise SlurmError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout.splitlines()
