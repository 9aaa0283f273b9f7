"""Requests to the process that is timed. It loads one model, and calls it only when the parent says so."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.backends.base import Compiles, RuntimeInfo, Served, Session
from runner.errors import JobError
from runner.job.scenarios.base import Scenario
from runner.job.worker.files import INPUTS, Batches
from runner.job.worker.rotation import Rotation
from runner.job.worker.setup import Setup, take_cores
from runner.machine import memory, process_tree
from runner.machine.clock import LEAD_IN_S, ROUND_S, RoundPlan
from runner.machine.cores import current_core, move_to, on_this_node, pinned_cores
from runner.machine.energy import Meter, choose_meter
from runner.machine.gpus import Gpus
from runner.machine.processes.requests import Request, WorkerState
from runner.machine.waiting import CoreTimer, CoreUse
from runner.pipeline.records import Arrays
from runner.results.stats.samples import Round
from runner.status import Stage

KEEPS_COMPILING = "The runtime keeps compiling, which would be timed. job.log may say why; time it uncompiled."
_MOST_PASSES = 4


@dataclass(frozen=True)
class Usage:
    level_bytes: int
    peak_bytes: int
    device_bytes: int
    last_call_s: float


@dataclass
class LoadedModel:
    """What `Load` leaves in `WorkerState.kept`."""

    scenario: Scenario
    session: Session
    rotation: Rotation
    # The inputs of the rotation's calls.
    batches: list[Arrays]
    level_bytes: int = 0
    cores: list[int] = field(default_factory=list)
    gpus: Gpus = field(default_factory=lambda: Gpus([]))
    meter: Meter | None = None
    last_call_s: float = 0.0
    graphs: int = 0
    # The processes of the server that does its work, if one does. Empty for a server that we did not start.
    servers: list[int] | None = None
    # Under load: what `GetReady` leaves.
    answerer: Any = None

    def compiled_more(self) -> bool:
        """Since this was last asked."""
        before = self.graphs
        if isinstance(self.session, Compiles):
            self.graphs = self.session.compiled_graphs()
        return self.graphs > before

    def usage(self) -> Usage:
        if self.servers is not None:
            return Usage(
                0, process_tree.peak_bytes(self.servers), self.gpus.used_bytes(self.servers) or 0, self.last_call_s
            )
        return Usage(self.level_bytes, memory.peak_bytes(), self.gpus.used_bytes() or 0, self.last_call_s)

    def first_calls(self, worker: WorkerState) -> Iterator[tuple[int, float]]:
        """Calls the model on each shape, and again for as long as that makes it compile."""
        firsts: dict[str, int] = {}
        for index, batch in enumerate(self.batches):
            firsts.setdefault(str([array.shape for array in batch.values()]), index)
        for number in range(_MOST_PASSES):
            graphs = self.graphs
            for index in firsts.values():
                [self.last_call_s] = self.rotation.time(RoundPlan(1, 0, index))
                self.rotation.last_round()
                if self.compiled_more() or number == 0:
                    yield index, self.last_call_s
                worker.progress()
            if self.graphs == graphs:
                return


@dataclass(frozen=True)
class Loaded:
    load_s: float
    # The batch and the seconds of each call that met a new shape.
    first_calls: list[tuple[int, float]]
    batches: int
    runtime: RuntimeInfo
    # Those that its threads may run on.
    cores: list[int]


@dataclass(frozen=True)
class Load(Request[Loaded]):
    setup: Setup
    export: Path | None

    def run(self, worker: WorkerState) -> Loaded:
        spec, place = self.setup.spec, on_this_node(self.setup.placement)
        backend, scenario = replace(self.setup, placement=place).apply(worker, to_run=True)
        level = take_cores(worker, place, for_torch=False)
        start = time.perf_counter()
        session = scenario.load(backend, spec, self.export, place)
        load_s = time.perf_counter() - start
        calls, batches = scenario.calls(session, Batches(self.setup.prepared / INPUTS), spec)
        model = LoadedModel(scenario, session, Rotation(calls), batches, level, place.cores, Gpus(place.gpu_uuids))
        worker.kept = model
        if scenario.options.energy:
            model.meter = choose_meter(model.gpus, on_gpu=place.gpu is not None, first_on_node=place.local_rank == 0)
        worker.progress(Stage.COMPILE if scenario.measures_export and backend.compiles_in_first_call else Stage.RUN)
        first_calls = list(model.first_calls(worker))
        model.servers = session.server_ids() if isinstance(session, Served) else None
        ran = session.read_back()
        ran.details |= scenario.details()
        return Loaded(load_s, first_calls, len(batches), ran, pinned_cores())


@dataclass(frozen=True)
class WarmUp(Request[Usage]):
    calls: int

    def run(self, worker: WorkerState) -> Usage:
        model: LoadedModel = worker.kept
        worker.progress(Stage.RUN)
        done = 0
        while done < self.calls:
            seconds = model.rotation.time(RoundPlan(self.calls - done, 0, done))
            done, model.last_call_s = done + len(seconds), seconds[-1]
            worker.progress()
        return model.usage()


@dataclass(frozen=True)
class RoundResult:
    round: Round
    # Where the calling thread ended.
    core: int | None
    usage: Usage


@dataclass(frozen=True)
class RunRound(Request[RoundResult]):
    plan: RoundPlan
    # A thread tends to stay on its core, and a virtual machine's cores differ in speed by 10% at times. So a round
    # starts on the core where the other side's has just ended, as if one thread ran both.
    core: int | None
    timed = True

    def run(self, worker: WorkerState) -> RoundResult:
        model: LoadedModel = worker.kept
        plan = self.plan
        move_to(self.core)
        if plan.lead_in_calls:
            model.rotation.time(replace(plan, calls=plan.lead_in_calls))
        elif not plan.exact and model.last_call_s < ROUND_S:
            model.rotation.time(RoundPlan(1, LEAD_IN_S, plan.first))
        before = model.meter.read() if model.meter else []
        timer = CoreTimer(model.cores, model.servers or ())
        model.last_call_s = min(model.rotation.time(plan))
        use = timer.stop()
        if model.servers == []:  # Our own process only waited.
            use = CoreUse(0.0, None, None)
        joules = model.meter.joules(before, model.meter.read()) if model.meter else None
        timed = replace(model.rotation.last_round(), joules=joules, **vars(use))
        if model.compiled_more():
            raise JobError(KEEPS_COMPILING)
        return RoundResult(timed, current_core(), model.usage())
