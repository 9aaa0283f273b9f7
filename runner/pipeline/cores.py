"""Shares cores out among replicas, in the same way where they are measured and where they serve."""

from pathlib import Path

SYSTEM = Path("/sys/devices/system")


def share(cores: list[int], index: int, shares: int) -> list[int]:
    """Whole physical cores, where there are enough of them."""
    units = siblings(cores)
    if len(units) < shares:
        units = [[core] for core in cores]
    size = len(units) // shares
    return sorted(core for unit in units[index * size : (index + 1) * size] for core in unit) or cores


def siblings(cores: list[int]) -> list[list[int]]:
    """`cores`, grouped by their physical core."""
    units: dict[object, list[int]] = {}
    for core in cores:
        listed = SYSTEM / f"cpu/cpu{core}/topology/thread_siblings_list"
        units.setdefault(listed.read_text() if listed.exists() else core, []).append(core)
    return list(units.values())
