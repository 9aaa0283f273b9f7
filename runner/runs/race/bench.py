"""Runs what a race asks for. Only one candidate computes at a time, and only as many are loaded as fit."""

import contextlib
import itertools
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runner.config.expand import Expansion
from runner.errors import JobError, StorageError, UsageError
from runner.machine.gpus import Gpus
from runner.machine.host import available_memory
from runner.machine.processes.interrupts import uninterrupted
from runner.results.row import Row, make_row
from runner.runs.race.candidate import Candidate
from runner.runs.race.candidate_job import CandidateJob, SharedCheck
from runner.runs.sweep.running import RunningSweep
from runner.status import Stage, Status
from runner.views.progress import RaceProgress

# There must be room for this many times the largest process so far, since converting takes more than running.
_ROOM = 4


@dataclass(frozen=True)
class Budget:
    """Readings of time.monotonic."""

    start: float
    end: float


class Bench:
    def __init__(self, sweep: RunningSweep, budget: Budget, progress: RaceProgress) -> None:
        self._sweep, self._budget, self.progress = sweep, budget, progress
        self.jobs: list[CandidateJob] = []
        self._checks: dict[str, SharedCheck] = {}
        self._sitting, self._turns = uuid.uuid4().hex[:8], itertools.count()
        self._last: CandidateJob | None = None
        # For each variant whose conversion has failed, how.
        self._broken: dict[str, JobError] = {}

    @property
    def is_out_of_time(self) -> bool:
        return self._sweep.resources.is_out_of_time

    @property
    def spent(self) -> float:
        """The share of the budget that has passed."""
        return (time.monotonic() - self._budget.start) / (self._budget.end - self._budget.start)

    def allow(self, share: float) -> None:
        """Work stops once this share of the budget has passed."""
        self._sweep.resources.deadline = self._budget.start + share * (self._budget.end - self._budget.start)

    def add(self, candidates: Sequence[Candidate]) -> list[CandidateJob]:
        brief = [candidate.brief() for candidate in candidates]
        batch = Expansion([candidate.config for candidate in brief], [candidate.hydra for candidate in brief])
        planned = self._sweep.add(batch, [candidate.name for candidate in candidates])
        new = [CandidateJob(*pair, self._sweep, self._checks) for pair in zip(candidates, planned, strict=True)]
        self.jobs += new
        return new

    def take_turn(self, jobs: Sequence[CandidateJob]) -> None:
        """All are loaded first, so that their rounds are close in time. The order alternates."""
        number = next(self._turns)
        for job in jobs:
            with self._working_on(job):
                self._load(job)
        for job in reversed(jobs) if number % 2 else jobs:
            with self._working_on(job):
                if not job.has_failed and not self.is_out_of_time:
                    self._load(job)
                    job.take_turn(f"{self._sitting}:{number}", sum(other.is_loaded for other in self.jobs))
        self._pause()
        for job in jobs:
            job.refresh()

    def check_in_full(self, job: CandidateJob) -> None:
        if not job.has_started:
            self.take_turn([job])
        with self._working_on(job):
            if job.model and not job.has_failed:
                self.progress.begin(job.candidate.name)
                job.check_in_full()
        for other in self.jobs:
            if other.candidate.check_key == job.candidate.check_key:
                other.refresh()

    def measure(self, candidate: Candidate, label: str, checked: CandidateJob) -> Row | None:
        """As an ordinary job, which is spared a check that `checked` has just had. None if time ran out."""
        if self.is_out_of_time:
            return None
        self.stop_all()
        self.progress.expect(1)
        # If no time at all was asked for, this would be the very job whose folder the race holds.
        if candidate.identity == candidate.brief().identity:
            candidate = candidate.changed({"scenario.warmup_runs": candidate.config.scenario.warmup_runs + 1})
        [job] = self._sweep.add(candidate.as_sweep(), [label])
        known = self._checks.get(checked.candidate.check_key)
        if known and known.is_whole and known.job == checked.row.job and known.checked.answers:
            self._sweep.resources.checked[job.folder.path.name] = known.checked.answers
        [report] = self._sweep.run_here([job])
        return None if report.status == Status.INCOMPLETE else make_row(report)

    def update_summary(self) -> None:
        self._sweep.summary.update()

    def stop_all(self) -> None:
        for job in self.jobs:
            job.stop()

    def close(self) -> None:
        """Whatever has happened, each candidate that was timed has its row."""
        with uninterrupted():
            for job in self.jobs:
                job.close()

    def _load(self, job: CandidateJob) -> None:
        if not (job.is_loaded or job.has_failed or self.is_out_of_time):
            self._make_room()
            self.progress.begin(job.candidate.name, job.job.folder.log)
            job.load(self._broken.get(job.candidate.variant))

    def _pause(self) -> None:
        if self._last:
            self._last.pause()

    @contextlib.contextmanager
    def _working_on(self, job: CandidateJob) -> Iterator[None]:
        """A failure is that candidate's row, and the race goes on."""
        if self._last is not job:
            self._pause()
            if self._last and self._last.run and job.run:
                job.run.context.last_core = self._last.run.context.last_core
            self._last = job
        try:
            yield
        except (StorageError, UsageError):
            raise
        except BaseException as error:
            was_stopped = not isinstance(error, Exception) or getattr(error, "status", None) == Status.INCOMPLETE
            if was_stopped and job.row.status != Status.INCOMPLETE and job.has_started:
                job.stop()
            else:
                job.fail(error)
            if not isinstance(error, Exception):
                raise
            if job.row.stage == Stage.EXPORT and not was_stopped:
                self._broken[job.candidate.variant] = JobError(job.row.error or "", job.row.status, Stage.EXPORT)

    def _make_room(self) -> None:
        """Where two do not fit, each is loaded again for each of its rounds."""
        for job in self.jobs:
            if job.is_loaded and job.model:
                usage, gpus = job.model.usage, Gpus(job.model.built.places[0].gpu_uuids)
                free = gpus.free_bytes()
                gpu_is_full = gpus.take_one_process() or (free is not None and free < _ROOM * usage.device_bytes)
                if gpu_is_full or available_memory() < _ROOM * (usage.peak_bytes - usage.level_bytes):
                    job.stop()
