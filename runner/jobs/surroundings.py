"""Watches what else the machine does during a job, and turns that into warnings or an error."""

import time
from collections.abc import Iterator

from runner.errors import JobError
from runner.jobs.pool import Pool
from runner.measure.isolation import WINDOW_S, Intrusion, LoadWatch, Slowdowns
from runner.results.cautions import slowed_machine
from runner.results.report import Caution

_SHORTEST_S = 0.3
_REMEDY = "Runtimes suffer unequally from that: stop it, or choose other cores with hardware.cores."


class Surroundings:
    def __init__(self, isolation: str, cores: list[int], pool: Pool) -> None:
        self._strict = isolation == "error"
        self._cores = cores
        self._watch = None if isolation == "off" else LoadWatch(cores, pool.root_ids)
        self._seen: dict[str, list[Intrusion]] = {}
        self._slowdowns = Slowdowns(cores)
        self.shares: dict[str, float] = {}

    def before_job(self) -> None:
        """Only a job that would be refused waits to look. Otherwise the time that it takes to load is judged."""
        if self._strict:
            time.sleep(2 * _SHORTEST_S)
            self._look("Before timing", _SHORTEST_S)

    def before_timing(self) -> None:
        self._look("Before timing", _SHORTEST_S)
        self._slowdowns = Slowdowns(self._cores)

    def between_rounds(self) -> None:
        self._look("While timing", WINDOW_S)

    def after_timing(self) -> Iterator[Caution]:
        self._look("While timing", _SHORTEST_S)
        self.shares = self._slowdowns.shares()
        yield from slowed_machine(self.shares)
        if self._seen:
            when, seen = list(self._seen.items())[-1]
            names = dict.fromkeys(name for intrusion in seen for name in intrusion.processes)
            worst = Intrusion(max(intrusion.cores for intrusion in seen), list(names)[:3])
            yield Caution("other_load", f"{when}, {worst}", _REMEDY)

    def _look(self, when: str, at_least: float) -> None:
        if self._watch and (intrusion := self._watch.look(at_least)):
            if self._strict:
                raise JobError(f"{when}, {intrusion} {_REMEDY}", stage="isolation")
            self._seen.setdefault(when, []).append(intrusion)
