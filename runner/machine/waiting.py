"""How long this process was kept from its cores: by other processes, or by the hypervisor. Linux counts both."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from runner.files import read_text

PROC = Path("/proc")
# In a shorter round, one ordinary wake-up would look like a long wait.
_SHORTEST_S = 0.005
_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class CoreUse:
    cpu_s: float
    # The share of the time that the most delayed thread waited for a core, and that the most affected core was
    # given to other virtual machines. None where the kernel does not tell.
    wait_share: float | None
    steal_share: float | None


class CoreTimer:
    def __init__(self, cores: list[int]) -> None:
        self._cores, self._stolen, self._waited = cores, _stolen_ticks(cores), _waited_seconds()
        self._started, self._cpu_started = time.perf_counter(), time.process_time()

    def stop(self) -> CoreUse:
        cpu_s, wall_s = time.process_time() - self._cpu_started, time.perf_counter() - self._started
        waits = [seconds - self._waited.get(thread, 0) for thread, seconds in _waited_seconds().items()]
        ticks = [now - then for now, then in zip(_stolen_ticks(self._cores), self._stolen, strict=False)]
        # While our own threads fill all the cores, they only wait for each other.
        unused_s, span_s = max(wall_s * len(self._cores) - cpu_s, 0), max(wall_s, _SHORTEST_S)
        return CoreUse(
            cpu_s,
            min(max(waits), unused_s, wall_s) / span_s if waits else None,
            min(max(ticks) * _TICK_S, wall_s) / span_s if ticks else None,
        )


def _waited_seconds() -> dict[str, float]:
    counters = {task.name: read_text(task / "schedstat").split() for task in (PROC / "self/task").glob("*")}
    return {thread: int(words[1]) / 1e9 for thread, words in counters.items() if words}


def _stolen_ticks(cores: list[int]) -> list[int]:
    names = tuple(f"cpu{core} " for core in cores)
    return [int(line.split()[8]) for line in read_text(PROC / "stat").splitlines() if line.startswith(names)]
