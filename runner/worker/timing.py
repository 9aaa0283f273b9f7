"""Steps of the process that is timed. It loads one model, and calls it only when the parent says so."""

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import Call, Compiles, Inspects, RunContext, Session, ShowsGraph
from runner.checks.answers import Comparison
from runner.errors import JobError
from runner.machine import memory
from runner.machine.clock import LEAD_IN_S, ROUND_S, RoundPlan
from runner.machine.cores import Placement, current_core, move_to, on_this_node, pin, pinned_cores
from runner.machine.energy import Meter, choose_meter
from runner.machine.gpus import Gpus, cuda_uuids
from runner.models.source import ModelSpec
from runner.scenarios import make_scenario
from runner.scenarios.base import Check, Scenario
from runner.schema.option import from_dict
from runner.worker.files import INPUTS, REFERENCE, Arrays, Batches, replace_compile_caches
from runner.worker.rotation import Rotation
from runner.worker.steps import Steps

_MOST_PASSES = 4


@dataclass
class _Loaded:
    work: Scenario
    session: Session
    rotation: Rotation
    level_bytes: int
    meter: Meter | None
    gpus: Gpus = field(default_factory=lambda: Gpus([]))
    last_call_s: float = 0.0
    graphs: int = 0
    first_batch: Arrays = field(default_factory=dict)

    def bind_again(self) -> Call:
        return self.work.bind_again(self.session, self.rotation.calls[0], self.first_batch)

    def compiled_more(self) -> bool:
        before, self.graphs = self.graphs, self.session.compiled_graphs() if isinstance(self.session, Compiles) else 0
        return self.graphs > before


def check_backend(steps: Steps, backend: dict[str, Any], placement: dict[str, Any]) -> None:
    # Until the checkpoint is known, `auto` is what it falls back to.
    options = backend | {"dtype": "float32"} if backend["dtype"] == "auto" else backend
    make_backend(options).check(from_dict(Placement, placement))


def cuda_devices(steps: Steps) -> dict[str, list[str]]:
    return {"uuids": cuda_uuids()}


def load(
    steps: Steps,
    spec: dict[str, Any],
    backend: dict[str, Any],
    scenario: dict[str, Any],
    placement: dict[str, Any],
    export: str | None,
    prepared: str,
    scratch: str | None = None,
) -> dict[str, Any]:
    wanted, runtime, work = from_dict(ModelSpec, spec), make_backend(backend), make_scenario(scenario)
    place = on_this_node(from_dict(Placement, placement))
    runtime.run_context = RunContext(place, work.dynamic, steps.progress)
    replace_compile_caches(scratch)
    pin(place.cores)
    steps.settle()
    memory.reset_peak()
    level = memory.resident_bytes()
    start = time.perf_counter()
    session = work.load(runtime, wanted, Path(export) if export else None, place)
    load_s = time.perf_counter() - start
    calls, batches = work.calls(session, Batches(Path(prepared, INPUTS)), wanted)
    gpus = Gpus(place.gpu_uuids)
    meter = choose_meter(gpus, on_gpu=place.gpu is not None, first_on_node=place.local_rank == 0)
    loaded = steps.state = _Loaded(work, session, Rotation(calls), level, meter if work.options.energy else None, gpus)
    loaded.first_batch = batches[0]
    steps.progress("compile" if work.measures_export and runtime.compiles_in_first_call else "run")
    first_calls = list(_first_calls(steps, loaded, batches))
    ran = {**dataclasses.asdict(session.read_back()), "cores": pinned_cores()}
    return {"load_s": load_s, "first_calls": first_calls, "batches": len(batches), "ran": ran}


def _first_calls(steps: Steps, loaded: _Loaded, batches: list[Arrays]) -> Iterator[tuple[int, float]]:
    """Shows the runtime each shape, and does so again for as long as that makes it compile."""
    firsts: dict[str, int] = {}
    for index, batch in enumerate(batches):
        firsts.setdefault(str([array.shape for array in batch.values()]), index)
    for number in range(_MOST_PASSES):
        graphs = loaded.graphs
        for index in firsts.values():
            [loaded.last_call_s] = loaded.rotation.time(RoundPlan(1, 0, index))
            loaded.rotation.details()
            if loaded.compiled_more() or number == 0:
                yield index, loaded.last_call_s
            steps.progress(None)
        if loaded.graphs == graphs:
            return


def warm_up(steps: Steps, calls: int) -> dict[str, Any]:
    loaded: _Loaded = steps.state
    steps.progress("run")
    done = 0
    while done < calls:
        samples = loaded.rotation.time(RoundPlan(calls - done, 0, done))
        done += len(samples)
        loaded.last_call_s = samples[-1]
        steps.progress(None)
    return _memory(loaded)


def run_round(
    steps: Steps, calls: int, seconds: float, first: int, core: int | None, lead_in: int | None
) -> dict[str, Any]:
    """Given a number of `lead_in` calls, the round has exactly `calls`."""
    loaded: _Loaded = steps.state
    # A thread tends to stay on its core, and a virtual machine's cores differ in speed by 10% at times. So a round
    # starts where the other side's has just ended, as if one thread ran both.
    move_to(core)
    if lead_in:
        loaded.rotation.time(RoundPlan(lead_in, 0, first, exact=True))
    elif lead_in is None and loaded.last_call_s < ROUND_S:
        loaded.rotation.time(RoundPlan(1, LEAD_IN_S, first))
    before = loaded.meter.read() if loaded.meter else []
    cpu_start = time.process_time()
    samples = loaded.rotation.time(RoundPlan(calls, seconds, first, exact=lead_in is not None))
    cpu_s = time.process_time() - cpu_start
    joules = loaded.meter.joules(before, loaded.meter.read()) if loaded.meter else None
    timed = {"seconds": samples, "cpu_s": cpu_s, "joules": joules, **loaded.rotation.details()}
    if loaded.compiled_more():
        raise JobError("The runtime keeps compiling, which would be timed. job.log may say why; time it uncompiled.")
    loaded.last_call_s = min(samples)
    return {"round": timed, "core": current_core(), **_memory(loaded)}


def inspect(steps: Steps, copy_fits: bool) -> dict[str, Any]:
    loaded: _Loaded = steps.state
    session, details = loaded.session, {}
    if isinstance(session, Inspects) and (copy_fits or not getattr(session, "inspects_a_copy", False)):
        details = session.inspect(loaded.rotation.calls[0])
    return {"details": details, "scores": loaded.work.scores()}


def write_graph(steps: Steps, folder: str) -> None:
    if isinstance(session := steps.state.session, ShowsGraph):
        Path(folder).mkdir(parents=True, exist_ok=True)
        session.write_graph(Path(folder))


def check_answers(steps: Steps, prepared: str, task: str, tolerance: float) -> Comparison:
    loaded: _Loaded = steps.state

    def cases() -> Iterator[tuple[Arrays, Arrays]]:
        for case in zip(Batches(Path(prepared, INPUTS)), Batches(Path(prepared, REFERENCE)), strict=False):
            yield case
            steps.progress(None)

    return loaded.work.check(Check(loaded.session, loaded.rotation.calls, cases(), task, tolerance))


def _memory(loaded: _Loaded) -> dict[str, Any]:
    held = {"level_bytes": loaded.level_bytes, "peak_bytes": memory.peak_bytes()}
    return held | {"device_bytes": loaded.gpus.own_bytes(), "last_call_s": loaded.last_call_s}
