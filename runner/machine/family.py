"""What other processes of ours use, such as a server and its children. Only Linux tells."""

from collections.abc import Iterable
from pathlib import Path

from runner.files import read_text

PROC = Path("/proc")


def with_descendants(root: int) -> list[int]:
    parents = {}
    for folder in PROC.glob("[0-9]*"):
        if fields := read_text(folder / "stat").rpartition(")")[2].split():
            parents[int(folder.name)] = int(fields[1])
    family = [root]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def peak_bytes(processes: Iterable[int]) -> int:
    """The sum of their peaks of resident memory."""
    peaks = (read_text(PROC / f"{process}/status").partition("VmHWM:")[2].split()[:1] for process in processes)
    return sum(int(peak[0]) * 1024 for peak in peaks if peak)
