"""Where entrants take their turns. Only one computes at a time, and only as many are loaded as fit."""

import contextlib
import itertools
import uuid
from collections.abc import Iterator, Sequence

from runner.errors import JobError, StorageError, UsageError
from runner.machine.gpus import Gpus
from runner.machine.host import available_memory
from runner.runs.race.entrant import Entrant
from runner.runs.sweep.running import RunningSweep
from runner.status import Stage, Status

# There must be room for this many times the largest process so far, since converting takes more than running.
_ROOM = 4


class Track:
    def __init__(self, sweep: RunningSweep, entrants: list[Entrant]) -> None:
        self._sweep, self._entrants = sweep, entrants
        self._sitting, self._turns = uuid.uuid4().hex[:8], itertools.count()
        self._last: Entrant | None = None
        # For each variant whose conversion has failed, how.
        self._broken: dict[str, JobError] = {}

    def take_turn(self, entrants: Sequence[Entrant]) -> None:
        """All are loaded first, so that their rounds are close in time. The order alternates."""
        number = next(self._turns)
        for entrant in entrants:
            with self.working_on(entrant):
                self.load(entrant)
        for entrant in entrants[:: -1 if number % 2 else 1]:
            with self.working_on(entrant):
                if not entrant.has_failed and not self._sweep.resources.is_out_of_time:
                    self.load(entrant)
                    entrant.take_turn(f"{self._sitting}:{number}", sum(own.is_loaded for own in self._entrants))
        self.pause()
        for entrant in entrants:
            entrant.refresh()

    def load(self, entrant: Entrant) -> None:
        if not (entrant.is_loaded or entrant.has_failed or self._sweep.resources.is_out_of_time):
            self._make_room()
            self._sweep.progress.begin(entrant.job.label, entrant.job.folder.log)
            entrant.load(self._broken.get(entrant.candidate.variant))

    def pause(self) -> None:
        if self._last:
            self._last.pause()

    @contextlib.contextmanager
    def working_on(self, entrant: Entrant) -> Iterator[None]:
        """A failure is that entrant's row, and the race goes on."""
        if self._last is not entrant:
            self.pause()
            if self._last and self._last.run and entrant.run:
                entrant.run.context.last_core = self._last.run.context.last_core
            self._last = entrant
        try:
            yield
        except (StorageError, UsageError):
            raise
        except BaseException as error:
            stopped = not isinstance(error, Exception) or getattr(error, "status", None) == Status.INCOMPLETE
            if stopped and entrant.report.status != Status.INCOMPLETE and entrant.run:
                entrant.stop()
            else:
                entrant.fail(error)
            if not isinstance(error, Exception):
                raise
            if entrant.report.stage == Stage.EXPORT and not stopped:
                self._broken[entrant.candidate.variant] = JobError(
                    entrant.report.error or "", entrant.report.status, Stage.EXPORT
                )

    def _make_room(self) -> None:
        """Where two do not fit, each is loaded again for each of its rounds."""
        for entrant in self._entrants:
            if entrant.is_loaded and entrant.model:
                usage, gpus = entrant.model.usage, Gpus(entrant.model.built.places[0].gpu_uuids)
                free = gpus.free_bytes()
                on_gpu = gpus.take_one_process() or (free is not None and free < _ROOM * usage.device_bytes)
                if on_gpu or available_memory() < _ROOM * (usage.peak_bytes - usage.level_bytes):
                    entrant.stop()
