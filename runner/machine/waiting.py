"""How long this process was kept from its cores: by other processes, or by the hypervisor. Linux counts both."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.files import read_text

PROC = Path("/proc")
# In a shorter round, one ordinary wake-up would look like a long wait.
_SHORTEST_S = 0.005
# The columns of a thread's schedstat.
_RAN, _WAITED = 0, 1
_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class CoreUse:
    cpu_s: float
    # The share of the time that the most delayed thread waited for a core, and that the most affected core was
    # given to other virtual machines. None where the kernel does not tell.
    wait_share: float | None
    steal_share: float | None


class CoreTimer:
    def __init__(self, cores: list[int], servers: Sequence[int] = ()) -> None:
        """`servers` are other processes that do this one's work."""
        self._cores, self._servers = cores, servers
        self._served = _scheduled(servers, _RAN)
        self._stolen = _stolen_ticks(cores)
        self._waited = _scheduled(["self", *servers], _WAITED)
        self._started, self._cpu_started = time.perf_counter(), time.process_time()

    def stop(self) -> CoreUse:
        cpu_s, wall_s = time.process_time() - self._cpu_started, time.perf_counter() - self._started
        cpu_s += sum(_since(self._served, _scheduled(self._servers, _RAN)))
        waits = _since(self._waited, _scheduled(["self", *self._servers], _WAITED))
        ticks = [now - then for now, then in zip(_stolen_ticks(self._cores), self._stolen, strict=False)]
        # While our own threads fill all the cores, they only wait for each other.
        unused_s, span_s = max(wall_s * len(self._cores) - cpu_s, 0), max(wall_s, _SHORTEST_S)
        return CoreUse(
            cpu_s,
            min(max(waits), unused_s, wall_s) / span_s if waits else None,
            min(max(ticks) * _TICK_S, wall_s) / span_s if ticks else None,
        )


def _scheduled(processes: Sequence[int | str], column: int) -> dict[str, float]:
    """Seconds, by thread."""
    tasks = (task for process in processes for task in (PROC / f"{process}/task").glob("*"))
    counters = {task.name: read_text(task / "schedstat").split() for task in tasks}
    return {thread: int(words[column]) / 1e9 for thread, words in counters.items() if words}


def _since(before: dict[str, float], now: dict[str, float]) -> list[float]:
    return [seconds - before.get(thread, 0) for thread, seconds in now.items()]


def _stolen_ticks(cores: list[int]) -> list[int]:
    names = tuple(f"cpu{core} " for core in cores)
    return [int(line.split()[8]) for line in read_text(PROC / "stat").splitlines() if line.startswith(names)]
