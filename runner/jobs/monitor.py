"""Watches what else the machine does during a job, and turns that into warnings or an error."""

import time
from collections.abc import Iterator

from runner.errors import JobError
from runner.jobs.cautions import slowed_machine
from runner.machine.gpus import Gpus
from runner.machine.load import WINDOW_S, GpuWatch, Intrusion, LoadWatch, Slowdowns
from runner.processes.pool import Pool
from runner.results.warnings import JobWarning, WarningKind

_SHORTEST_S = 0.3
_REMEDY = "Runtimes suffer unequally from that: stop it, or choose other cores with hardware.cores."


class Surroundings:
    def __init__(self, isolation: str, cores: list[int], pool: Pool, gpus: Gpus | None = None) -> None:
        self._strict = isolation == "error"
        self._cores = cores
        self._watch = None if isolation == "off" else LoadWatch(cores, pool.root_ids)
        self._gpus = None if isolation == "off" or gpus is None else GpuWatch(gpus, pool.root_ids)
        self._on_gpu: JobWarning | None = None
        self._seen: dict[str, list[Intrusion]] = {}
        self._slowdowns = Slowdowns(cores)
        self.shares: dict[str, float] = {}

    def before_job(self) -> None:
        """Only a job that would be refused waits to look. Otherwise the time that it takes to load is judged."""
        self._look_at_gpus("Before timing")
        if self._strict:
            time.sleep(2 * _SHORTEST_S)
            self._look("Before timing", _SHORTEST_S)

    def before_timing(self, processes: int = 1) -> None:
        """`processes` is how many of ours compute on this node."""
        if self._gpus:
            self._gpus.expected = processes
        self._look("Before timing", _SHORTEST_S)
        self._slowdowns = Slowdowns(self._cores)

    def between_rounds(self) -> None:
        self._look("While timing", WINDOW_S)
        self._look_at_gpus("While timing")

    def after_timing(self) -> Iterator[JobWarning]:
        self._look("While timing", _SHORTEST_S)
        self.shares = self._slowdowns.shares()
        yield from slowed_machine(self.shares)
        if self._on_gpu:
            yield self._on_gpu
        if self._seen:
            when, seen = list(self._seen.items())[-1]
            names = dict.fromkeys(name for intrusion in seen for name in intrusion.processes)
            worst = Intrusion(max(intrusion.cores for intrusion in seen), list(names)[:3])
            yield JobWarning(WarningKind.OTHER_LOAD, f"{when}, {worst}", _REMEDY)

    def _look(self, when: str, at_least: float) -> None:
        if self._watch and (intrusion := self._watch.look(at_least)):
            if self._strict:
                raise JobError(f"{when}, {intrusion} {_REMEDY}", stage="isolation")
            self._seen.setdefault(when, []).append(intrusion)

    def _look_at_gpus(self, when: str) -> None:
        if self._gpus and (others := self._gpus.others()):
            message = f"{when}, other processes were on the job's GPU: {', '.join(others)}."
            remedy = "Stop them, or choose another GPU with hardware.device_ids."
            if self._strict:
                raise JobError(f"{message} {remedy}", stage="isolation")
            self._on_gpu = JobWarning(WarningKind.OTHER_GPU_LOAD, message, remedy)
