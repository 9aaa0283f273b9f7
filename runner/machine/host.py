"""What this machine is, and whether it is what a hardware preset promises."""

import contextlib
import functools
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import psutil

from runner.errors import Unsupported
from runner.files import read_text
from runner.machine import cgroup
from runner.machine.cores import Placement, allowed_cores, place
from runner.machine.instructions import int8_target
from runner.schema.hardware import Expectations, HardwareOptions
from runner.schema.machine import MachineInfo

CPU_INFO = Path("/proc/cpuinfo")


def describe_machine() -> MachineInfo:
    machine: MachineInfo = {
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()}",
        "architecture": platform.machine(),
        "cpu": cpu_name(),
        "int8_instructions": int8_target(),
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
        if len(gpus) < (expects.gpus or 1) or not all(_is_named(name, expects.gpu) for name in gpus):
            return f"{expects.gpus or 1} × {expects.gpu or 'GPU'}", ", ".join(gpus) or "no GPU"
    return None


def _is_named(gpu: str, expected: str | None) -> bool:
    """A MIG slice of an A100 is no A100."""
    return not expected or (expected.lower() in gpu.lower() and ("MIG" in expected.upper() or " MIG " not in gpu))


@functools.cache
def cpu_name() -> str:
    described = read_text(CPU_INFO).splitlines()
    if parts := _values(described, "CPU part"):
        # ARM gives only numbers, which lscpu turns into names. A chip may have cores of several kinds.
        listed = _lines("lscpu")
        if names := [name for name in _values(listed, "Model name") if name != "-"]:
            return " ".join([*_values(listed, "Vendor ID")[:1], " + ".join(names)])
        return f"ARM implementer {' '.join(_values(described, 'CPU implementer'))} part {' + '.join(parts)}"
    names = _values(described, "model name") or _lines("sysctl", "-n", "machdep.cpu.brand_string")
    return names[0] if names else platform.machine()


@functools.cache
def gpu_names() -> list[str]:
    """A card that is cut into MIG slices counts as its slices."""
    cards: list[tuple[str, list[str]]] = []
    for line in _lines("nvidia-smi", "-L"):
        if card := re.match(r"GPU \d+: (.+) \(UUID", line):
            cards.append((card[1], []))
        elif cards and (part := re.match(r"\s+(MIG \S+)", line)):
            cards[-1][1].append(f"{cards[-1][0]} {part[1]}")
    return [name for card_name, slices in cards for name in slices or [card_name]]


def _values(lines: list[str], key: str) -> list[str]:
    """The different values of the `key: value` lines."""
    pairs = (line.partition(":") for line in lines)
    return list(dict.fromkeys(value.strip() for name, _, value in pairs if name.strip() == key))


def _lines(*command: str) -> list[str]:
    if shutil.which(command[0]):
        with contextlib.suppress(subprocess.SubprocessError, OSError):
            english = os.environ | {"LC_ALL": "C"}
            done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True, env=english)
            return done.stdout.splitlines()
    return []
