"""Energy from RAPL's or NVML's counters, read before and after a round, or an estimate from CPU time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from runner.files import read_text
from runner.machine.gpus import Gpus

POWERCAP = Path("/sys/class/powercap")
JOULES_PER_KWH = 3.6e6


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
    return GpuMeter(gpus) if on_gpu else Rapl() if first_on_node else None


def energy_metrics(
    joules: list[float | None],
    cpu_seconds: float,
    calls: int,
    watts_per_core: float,
    grams_per_kwh: float,
    source: str = "rapl",
) -> dict[str, float | str]:
    """`joules` has one reading a round. Counters that never moved, as in some virtual machines, are no reading."""
    measured = sum(reading or 0 for reading in joules)
    if source == "nvml" and not measured:
        return {}  # CPU time says nothing of a GPU's energy.
    per_call = (measured or cpu_seconds * watts_per_core) / calls
    return {
        "energy_j": per_call,
        "co2_g": per_call / JOULES_PER_KWH * grams_per_kwh,
        "energy_source": source if measured else "estimate",
    }
