"""This process's control groups, version 1 or 2: CPU quota, throttling, memory limit and kills."""

from collections.abc import Iterator
from pathlib import Path

from runner.files import read_text

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
VMSTAT = Path("/proc/vmstat")


def cpu_quota() -> float | None:
    """The tightest quota from our group up to the root, in cores."""
    quotas = []
    for folder in _folders("cpu"):
        words = read_text(folder / "cpu.max").split() or [
            read_text(folder / "cpu.cfs_quota_us"),
            read_text(folder / "cpu.cfs_period_us"),
        ]
        if all(word.isdigit() for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def throttled_seconds() -> float:
    counters = [_counters(folder / "cpu.stat") for folder in _folders("cpu")]
    return sum(stat.get("throttled_usec", 0) / 1e6 + stat.get("throttled_time", 0) / 1e9 for stat in counters)


def memory_headroom() -> int | None:
    """Bytes left under the tightest limit. The page cache counts as free, since the kernel drops it first."""
    rooms = []
    for folder in _folders("memory"):
        limit = read_text(folder / "memory.max") or read_text(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            stat = _counters(folder / "memory.stat")
            rooms.append(int(limit) - stat.get("anon", stat.get("total_rss", 0)))
    return min(rooms, default=None)


def oom_kills() -> int:
    """A counter that rises when the kernel kills a process of our group, or failing that of this machine."""
    for folder in _folders("memory"):
        for name in ("memory.events", "memory.oom_control"):
            if "oom_kill" in (counters := _counters(folder / name)):
                return counters["oom_kill"]
    return _counters(VMSTAT).get("oom_kill", 0)


def _counters(path: Path) -> dict[str, int]:
    pairs = (line.split() for line in read_text(path).splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdigit()}


def _folders(controller: str) -> Iterator[Path]:
    for line in read_text(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (ROOT / controllers / step for step in (path, *path.parents))
