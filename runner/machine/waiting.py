"""How long this process's threads waited for a core. Linux counts that for each thread, in `schedstat`."""

import time
from pathlib import Path

from runner.files import read_text

TASKS = Path("/proc/self/task")
# In a shorter round, one ordinary wake-up would look like a long wait.
_SHORTEST_S = 0.005


class WaitTimer:
    def __init__(self, cores: int) -> None:
        self._cores, self._waited = cores, _waited_seconds()
        self._started, self._cpu_started = time.perf_counter(), time.process_time()

    def stop(self) -> tuple[float, float | None]:
        """The CPU seconds since this was made, and the share of that time for which the most delayed thread waited."""
        cpu_s, wall_s = time.process_time() - self._cpu_started, time.perf_counter() - self._started
        waits = [seconds - self._waited.get(thread, 0) for thread, seconds in _waited_seconds().items()]
        # While our own threads fill all the cores, they only wait for each other.
        unused_s = max(wall_s * self._cores - cpu_s, 0)
        return cpu_s, min(max(waits), unused_s, wall_s) / max(wall_s, _SHORTEST_S) if waits else None


def _waited_seconds() -> dict[str, float]:
    counters = {task.name: read_text(task / "schedstat").split() for task in TASKS.glob("*")}
    return {thread: int(words[1]) / 1e9 for thread, words in counters.items() if words}
