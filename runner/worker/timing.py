"""Steps of the process that is timed. It loads one model, and calls it only when the parent says so."""

import dataclasses
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import Call, Session
from runner.measure import memory
from runner.measure.answers import Comparison, compare
from runner.measure.clock import LEAD_IN_S, ROUND_S, RoundPlan, time_call, time_round
from runner.measure.cores import Placement, current_core, move_to, pin, pinned_cores
from runner.measure.energy import Rapl
from runner.models.source import ModelSpec
from runner.models.tasks import find_task
from runner.scenarios import make_scenario
from runner.schema.option import from_dict
from runner.worker.files import INPUTS, REFERENCE, load_arrays
from runner.worker.steps import Steps


@dataclass
class _Loaded:
    session: Session
    call: Call
    level_bytes: int
    rapl: Rapl | None
    last_call_s: float = 0.0


def check_backend(steps: Steps, backend: dict[str, Any], placement: dict[str, Any]) -> None:
    make_backend(backend).check(from_dict(Placement, placement))


def load(
    steps: Steps,
    spec: dict[str, Any],
    backend: dict[str, Any],
    scenario: dict[str, Any],
    placement: dict[str, Any],
    export: str | None,
    prepared: str,
) -> dict[str, Any]:
    place, runtime, work = from_dict(Placement, placement), make_backend(backend), make_scenario(scenario)
    pin(place.cores)
    steps.settle()
    memory.reset_peak()
    level = memory.resident_bytes()
    start = time.perf_counter()
    session = runtime.load(from_dict(ModelSpec, spec), Path(export) if export else None, place)
    load_s = time.perf_counter() - start
    call = work.bind(session, load_arrays(Path(prepared, INPUTS)))
    loaded = steps.state = _Loaded(session, call, level, Rapl() if work.options.energy else None)
    steps.progress("run")
    loaded.last_call_s = time_call(call.run)
    ran = {**dataclasses.asdict(session.read_back()), "cores": pinned_cores()}
    return {"load_s": load_s, "first_call_s": loaded.last_call_s, "ran": ran}


def warm_up(steps: Steps, calls: int) -> dict[str, int]:
    loaded: _Loaded = steps.state
    while calls > 0:
        samples = time_round(loaded.call.run, RoundPlan(calls, 0))
        calls -= len(samples)
        loaded.last_call_s = samples[-1]
        steps.progress(None)
    return _memory(loaded)


def run_round(steps: Steps, calls: int, seconds: float, core: int | None) -> dict[str, Any]:
    loaded: _Loaded = steps.state
    # A thread tends to stay on its core, and a virtual machine's cores differ in speed by 10% at times. So a round
    # starts where the other side's has just ended, as if one thread ran both.
    move_to(core)
    if loaded.last_call_s < ROUND_S:
        time_round(loaded.call.run, RoundPlan(1, LEAD_IN_S))
    before = loaded.rapl.read() if loaded.rapl else []
    cpu_start = time.process_time()
    samples = time_round(loaded.call.run, RoundPlan(calls, seconds))
    cpu_s = time.process_time() - cpu_start
    joules = loaded.rapl.joules(before, loaded.rapl.read()) if loaded.rapl else None
    loaded.last_call_s = min(samples)
    return {"seconds": samples, "cpu_s": cpu_s, "joules": joules, "core": current_core(), **_memory(loaded)}


def check_answers(steps: Steps, prepared: str, task: str, tolerance: float) -> Comparison:
    loaded: _Loaded = steps.state
    return compare(load_arrays(Path(prepared, REFERENCE)), loaded.call.answers(), tolerance, find_task(task).decisions)


def _memory(loaded: _Loaded) -> dict[str, int]:
    return {"level_bytes": loaded.level_bytes, "peak_bytes": memory.peak_bytes()}
