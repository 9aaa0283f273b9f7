"""The figures of energy: from a meter's readings or, without any, estimated from CPU time."""

from runner.schema.metric import Metric

ENERGY = Metric("energy_j", "Energy per call", "J", "lower")
CO2 = Metric("co2_g", "CO2 per call", "g", "lower")
ENERGY_SOURCE = Metric("energy_source", "Energy source")

_JOULES_PER_KWH = 3.6e6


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
        ENERGY.name: per_call,
        CO2.name: per_call / _JOULES_PER_KWH * grams_per_kwh,
        ENERGY_SOURCE.name: source if measured else "estimate",
    }
