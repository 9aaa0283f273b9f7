"""Other processes' load on our cores, CPU steal and throttling. Read between rounds, never during one."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from runner.files import read_text
from runner.machine import cgroup
from runner.machine.gpus import Gpus
from runner.pipeline.cores import SYSTEM

WINDOW_S = 1.0
# The kernel counts CPU time in ticks of 10 ms, so less than this is rounding.
_NOISE_S = 0.08


@dataclass
class OtherLoad:
    cores: float
    processes: list[str]

    def __str__(self) -> str:
        who = ", ".join(self.processes) or "processes that have ended or are hidden from this user"
        return f"other work took up to {self.cores:.1f} of the job's cores: {who}."


@dataclass
class _Reading:
    at: float
    busy_s: float
    ours_s: float = 0.0
    # Process id: its name and its CPU seconds.
    others: dict[int, tuple[str, float]] = field(default_factory=dict)


def _our_processes(roots: list[int]) -> set[int]:
    ours = {os.getpid()}
    for root in roots:
        with contextlib.suppress(psutil.Error):
            ours |= {root, *(child.pid for child in psutil.Process(root).children(recursive=True))}
    return ours


class GpuWatch:
    def __init__(self, gpus: Gpus, roots: Callable[[], list[int]]) -> None:
        self._gpus, self._roots = gpus, roots
        # How many of our own processes are on the GPUs now.
        self.expected = 0

    def others(self) -> list[str]:
        if not (listed := set(self._gpus.processes())):
            return []
        ours = _our_processes(self._roots())
        if self.expected and not listed & ours:
            # NVML gives the host's ids, which in a container are not ours. Only their number tells.
            extra = len(listed) - self.expected
            return [f"{extra} that cannot be named from this container"] if extra > 0 else []
        return [f"{read_text(Path(f'/proc/{pid}/comm')) or 'a process'} (pid {pid})" for pid in sorted(listed - ours)]


class LoadWatch:
    """What our cores did, less what this process and its workers did, is other work."""

    def __init__(self, cores: list[int], roots: Callable[[], list[int]]) -> None:
        """`roots` gives the ids of the processes from which all workers descend."""
        self._roots = roots
        self._cores = cores
        self._threshold = max(0.15, 0.05 * len(cores))
        self._last = self._read()

    def look(self, at_least: float = WINDOW_S) -> OtherLoad | None:
        """Judges the time since the last look, unless that is shorter than `at_least`."""
        if time.monotonic() - self._last.at < at_least:
            return None
        before, now = self._last, self._read()
        self._last = now
        foreign = (now.busy_s - before.busy_s) - (now.ours_s - before.ours_s)
        if foreign < max(_NOISE_S, self._threshold * (now.at - before.at)):
            return None
        used = {pid: spent - before.others.get(pid, ("", 0.0))[1] for pid, (_, spent) in now.others.items()}
        busiest = [pid for pid in sorted(used, key=lambda pid: -used[pid]) if used[pid] >= foreign / 10]
        names = [f"{now.others[pid][0]} (pid {pid})" for pid in busiest if self._shares_cores(pid)]
        return OtherLoad(foreign / (now.at - before.at), names[:3])

    def _read(self) -> _Reading:
        ours = _our_processes(self._roots())
        times = _core_times(self._cores)
        reading = _Reading(time.monotonic(), sum(core.user + core.nice + core.system for core in times))
        for process in psutil.process_iter(["name", "cpu_times"]):
            if spent := process.info["cpu_times"]:
                if process.pid in ours:
                    reading.ours_s += spent.user + spent.system + spent.children_user + spent.children_system
                else:
                    reading.others[process.pid] = (process.info["name"] or "?", spent.user + spent.system)
        return reading

    def _shares_cores(self, pid: int) -> bool:
        with contextlib.suppress(psutil.Error, AttributeError):
            return bool(set(psutil.Process(pid).cpu_affinity()) & set(self._cores))
        return True


class Slowdowns:
    """What the hypervisor, the CPU quota and heat have taken since this was made."""

    def __init__(self, cores: list[int]) -> None:
        self._cores = cores
        self._start = self._read()

    def shares(self) -> dict[str, float]:
        elapsed, stolen, throttled, heat = (now - then for now, then in zip(self._read(), self._start, strict=True))
        span = max(elapsed, WINDOW_S)
        return {"steal": stolen / span / len(self._cores), "throttled": throttled / span, "thermal_events": heat}

    def _read(self) -> tuple[float, float, float, float]:
        stolen = sum(getattr(core, "steal", 0.0) for core in _core_times(self._cores))
        counts = (SYSTEM / f"cpu/cpu{core}/thermal_throttle/core_throttle_count" for core in self._cores)
        heat = sum(int(read_text(count) or 0) for count in counts)
        return time.monotonic(), stolen, cgroup.throttled_seconds(), heat


def _core_times(cores: list[int]) -> list[Any]:
    times = psutil.cpu_times(percpu=True)
    return [times[core] for core in cores if core < len(times)]
