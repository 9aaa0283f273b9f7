"""The machines that a page names. It has no host names, since it may be published."""

from collections import Counter

from runner.results.row import Row
from runner.results.table import Table
from runner.views import text

_GIB = 2**30


def hardware_labels(table: Table) -> dict[tuple[str | None, str | None], str]:
    """One preset's name on two kinds of machine is two kinds of hardware."""
    pairs = {(row.hardware, row.processor) for row in table.rows}
    known = [name for name, machine in pairs if machine]
    return {
        (name, machine): f"{name or 'unnamed'} ({machine})" if machine and known.count(name) > 1 else name or "unnamed"
        for name, machine in pairs
    }


def list_machines(table: Table) -> tuple[list[dict[str, str]], dict[Row, int]]:
    """Each kind of machine once, and each row's place in that list. A job that never started has none.

    Libraries and kernels come and go, and a reboot changes the memory by a few pages. None of that is another machine.
    """
    numbers: dict[tuple[object, ...], int] = {}
    systems: dict[int, dict[str, None]] = {}
    places: dict[Row, int] = {}
    for row in table.rows:
        if (machine := row.report.machine).get("cpu") or machine.get("gpus"):
            size = round(bytes_ / _GIB) if isinstance(bytes_ := machine.get("memory_bytes"), int) else None
            facts = (tuple(map(str, machine.get("gpus") or ())), machine.get("cpu"), machine.get("cpus"), size)
            places[row] = numbers.setdefault(facts, len(numbers))
            systems.setdefault(places[row], {})[text.plain(machine.get("system"))] = None
    return [
        {"name": _name(*facts), "system": "; ".join(filter(None, systems[number]))}  # type: ignore[arg-type]
        for facts, number in numbers.items()
    ], places


def _name(gpus: tuple[str, ...], cpu: str | None, cpus: int | None, gib: int | None) -> str:
    cards = [f"{count} × {name}" for name, count in Counter(gpus).items()]
    cores = text.counted(cpus, "CPU") if isinstance(cpus, int) else None
    return ", ".join(map(str, filter(None, (*cards, cpu, cores, gib and f"{gib} GiB"))))
