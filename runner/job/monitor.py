"""Watches what else the machine does during a job, and turns that into warnings or an error."""

import time
from collections.abc import Iterator

from runner.errors import JobError
from runner.job.timing_warnings import slowed_machine
from runner.machine.cores import Placement
from runner.machine.gpus import Gpus
from runner.machine.load import WINDOW_S, GpuWatch, LoadWatch, OtherLoad, Slowdowns
from runner.machine.processes.pool import Pool
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.machine import MachineInfo
from runner.status import Stage

_SHORTEST_S = 0.3
_REMEDY = "Runtimes suffer unequally from that: stop it, or choose other cores with hardware.cores."


class LoadMonitor:
    def __init__(self, isolation: str, cores: list[int], places: list[Placement], pool: Pool) -> None:
        self._used_gpus = Gpus(list(dict.fromkeys(name for place in places for name in place.gpu_uuids)))
        self._strict = isolation == "error"
        self._cores = cores
        self._watch = None if isolation == "off" else LoadWatch(cores, pool.root_ids)
        self._gpu_watch = None if isolation == "off" else GpuWatch(self._used_gpus, pool.root_ids)
        self._on_gpu: JobWarning | None = None
        self._seen: dict[str, list[OtherLoad]] = {}
        self._slowdowns = Slowdowns(cores)

    @property
    def saw_other_load(self) -> bool:
        return bool(self._seen)

    def before_job(self) -> None:
        """With isolation=error we watch for a moment first. Otherwise we watch while the model loads."""
        self._look_at_gpus("Before timing")
        if self._strict:
            time.sleep(2 * _SHORTEST_S)
            self._look("Before timing", _SHORTEST_S)

    def before_timing(self, processes: int = 1) -> None:
        self.expect(processes)
        self._look("Before timing", _SHORTEST_S)
        self._slowdowns = Slowdowns(self._cores)

    def expect(self, processes: int) -> None:
        """How many of ours compute on this node."""
        if self._gpu_watch:
            self._gpu_watch.expected = processes

    def between_rounds(self) -> None:
        self._look("While timing", WINDOW_S)
        self._look_at_gpus("While timing")

    def after_timing(self) -> None:
        self._look("While timing", _SHORTEST_S)

    def so_far(self) -> tuple[MachineInfo, list[JobWarning]]:
        shares = self._slowdowns.shares()
        machine = MachineInfo(while_timing={name: round(share, 3) for name, share in shares.items()})
        if described := self._used_gpus.describe():
            machine["used_gpus"] = described
        return machine, [*slowed_machine(shares), *self._other_load()]

    def _other_load(self) -> Iterator[JobWarning]:
        if self._on_gpu:
            yield self._on_gpu
        if self._seen:
            when, seen = list(self._seen.items())[-1]
            names = dict.fromkeys(name for load in seen for name in load.processes)
            worst = OtherLoad(max(load.cores for load in seen), list(names)[:3])
            yield JobWarning(WarningKind.OTHER_LOAD, f"{when}, {worst}", _REMEDY)

    def _look(self, when: str, at_least: float) -> None:
        if self._watch and (load := self._watch.look(at_least)):
            if self._strict:
                raise JobError(f"{when}, {load} {_REMEDY}", stage=Stage.ISOLATION)
            self._seen.setdefault(when, []).append(load)

    def _look_at_gpus(self, when: str) -> None:
        if self._gpu_watch and (others := self._gpu_watch.others()):
            message = f"{when}, other processes were on the job's GPU: {', '.join(others)}."
            remedy = "Stop them, or choose another GPU with hardware.device_ids."
            if self._strict:
                raise JobError(f"{message} {remedy}", stage=Stage.ISOLATION)
            self._on_gpu = JobWarning(WarningKind.OTHER_GPU_LOAD, message, remedy)
