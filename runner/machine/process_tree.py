"""What other processes of ours use, such as a server and its children. Only Linux tells."""

from collections.abc import Iterable
from pathlib import Path

from runner.files import read_text

PROC = Path("/proc")


def parents() -> dict[int, int]:
    """Each process's parent."""
    stats = {folder.name: read_text(folder / "stat").rpartition(")")[2].split() for folder in PROC.glob("[0-9]*")}
    return {int(process): int(fields[1]) for process, fields in stats.items() if fields}


def with_descendants(root: int) -> list[int]:
    tree, known = [root], parents()
    for member in tree:  # It grows while it is read.
        tree += [child for child, parent in known.items() if parent == member]
    return tree


def peak_bytes(processes: Iterable[int]) -> int:
    """The sum of their peaks of resident memory."""
    peaks = (read_text(PROC / f"{process}/status").partition("VmHWM:")[2].split()[:1] for process in processes)
    return sum(int(peak[0]) * 1024 for peak in peaks if peak)
