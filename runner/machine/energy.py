"""Energy from RAPL's or NVML's counters, which are read before and after a round."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from runner.files import read_text
from runner.machine.gpus import Gpus

POWERCAP = Path("/sys/class/powercap")


@dataclass(frozen=True)
class _Counter:
    file: Path
    wraps_at: int


class Meter(Protocol):
    def read(self) -> Any: ...

    def joules(self, before: Any, after: Any) -> float | None: ...


class Rapl:
    """The processor packages and their memory. Many kernels let only root read these."""

    def __init__(self) -> None:
        self._counters = [
            _Counter(zone / "energy_uj", int(read_text(zone / "max_energy_range_uj") or 0))
            for zone in sorted(POWERCAP.glob("intel-rapl:*"))
            # The other zones are parts of a package (core, uncore) or contain it (psys).
            if read_text(zone / "name").startswith(("package", "dram")) and read_text(zone / "energy_uj").isdigit()
        ]

    def read(self) -> list[int]:
        return [int(counter.file.read_text()) for counter in self._counters]

    def joules(self, before: list[int], after: list[int]) -> float | None:
        if not self._counters:
            return None
        spans = zip(self._counters, before, after, strict=True)
        return sum(end - start + (counter.wraps_at if end < start else 0) for counter, start, end in spans) / 1e6


class GpuMeter:
    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus

    def read(self) -> float | None:
        return self._gpus.joules()

    def joules(self, before: float | None, after: float | None) -> float | None:
        return None if before is None or after is None else after - before


def choose_meter(gpus: Gpus, *, on_gpu: bool, first_on_node: bool) -> Meter | None:
    """RAPL counts the whole node, so only one of its ranks reads it."""
    if on_gpu:
        return GpuMeter(gpus)
    return Rapl() if first_on_node else None
