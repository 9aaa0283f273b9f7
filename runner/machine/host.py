"""What this machine is, and whether it is what a hardware preset promises."""

import contextlib
import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

import psutil

from runner.errors import Unsupported
from runner.files import read_text
from runner.machine import cgroup
from runner.machine.cores import Placement, allowed_cores, place
from runner.schema.hardware import Expectations, HardwareOptions
from runner.schema.machine import MachineInfo


def describe_machine() -> MachineInfo:
    machine: MachineInfo = {
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()}",
        "architecture": platform.machine(),
        "cpu": cpu_name(),
        "cpus": os.cpu_count(),
        "allowed_cores": allowed_cores(),
        "cpu_quota": cgroup.cpu_quota(),
        "memory_bytes": psutil.virtual_memory().total,
        "gpus": gpu_names(),
    }
    if node := os.environ.get("SLURMD_NODENAME"):
        machine["slurm"] = {
            "node": node,
            "partition": os.environ.get("SLURM_JOB_PARTITION"),
            "job_id": os.environ.get("SLURM_JOB_ID"),
        }
    return machine


def available_memory() -> int:
    headroom = cgroup.memory_headroom()
    free = psutil.virtual_memory().available
    return free if headroom is None else min(free, headroom)


def claim(hardware: HardwareOptions) -> Placement:
    """The job's place on this machine. Raises Unsupported if the result would carry a false label."""
    if difference := _difference(hardware.expects):
        raise Unsupported(
            f"hardware={hardware.name} expects {difference[0]}, but this machine has {difference[1]}. "
            "Choose another preset, or send the job elsewhere with launcher=slurm."
        )
    return place(hardware)


def _difference(expects: Expectations) -> tuple[str, str] | None:
    if expects.cpu and expects.cpu.lower() not in cpu_name().lower():
        return expects.cpu, cpu_name()
    if expects.gpu or expects.gpus:
        gpus = gpu_names()
        if len(gpus) < (expects.gpus or 1) or any((expects.gpu or "").lower() not in name.lower() for name in gpus):
            return f"{expects.gpus or 1} × {expects.gpu or 'GPU'}", ", ".join(gpus) or "no GPU"
    return None


@functools.cache
def cpu_name() -> str:
    for line in read_text(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return "".join(_lines("sysctl", "-n", "machdep.cpu.brand_string")) or platform.machine()


@functools.cache
def gpu_names() -> list[str]:
    return _lines("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")


def _lines(*command: str) -> list[str]:
    if shutil.which(command[0]):
        with contextlib.suppress(subprocess.SubprocessError, OSError):
            return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.splitlines()
    return []
