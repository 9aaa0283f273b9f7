"""What the jobs of one sweep share, and one job's access to it."""

import contextlib
import math
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from runner.codec import encode
from runner.errors import JobError
from runner.files import digest, write_atomically, writing
from runner.job.cache import Cache, Entry
from runner.job.downloads import Downloads
from runner.job.folder import SCRATCH_FOLDER, STAGE_FILE, JobFolder
from runner.job.job import Job
from runner.job.scenarios import make_scenario
from runner.job.worker import checking, convert, prepare, sources, timing
from runner.machine.processes.launcher import Launcher
from runner.machine.processes.pool import Pool
from runner.machine.processes.requests import Request
from runner.machine.processes.workers import WorkerGroup
from runner.models.checks.answers import Comparison
from runner.status import Stage, Status

T = TypeVar("T")

# A job starts half a dozen workers, and each would otherwise import these anew.
_WORKER_MODULES = tuple(module.__name__ for module in (sources, checking, prepare, convert, timing))

OUT_OF_TIME = "--budget left no time for it. Run the same command into the same output_dir to go on."


class Listener(Protocol):
    """Hears of a job's progress. It is never called while a round is timed."""

    def stage(self, name: str) -> None: ...

    def tick(self) -> None: ...


class SweepResources:
    def __init__(self, *, has_more_jobs: bool = False) -> None:
        """A search or a race `has_more_jobs` than it has planned so far, so it keeps its downloads until it ends."""
        self.has_more_jobs = has_more_jobs
        self.pool = Pool()
        self.downloads = Downloads()
        # By a job's name: how its answers compared, where a race has just checked these very files and examples.
        self.checked: dict[str, Comparison] = {}
        # A race checks the same examples in many jobs. It keeps the reference's outputs for each in this folder.
        self.known_outputs: Path | None = None
        # The digests of the exports that have failed for general shapes, so that no later job tries again.
        self.failed_exports: set[str] = set()
        # A job that is still running at this reading of time.monotonic is stopped.
        self.deadline = math.inf
        self._known: dict[str, Any] = {}

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def once(self, key: object, find: Callable[[], T]) -> T:
        """Calls `find` once a sweep for each `key`. A failure is not remembered."""
        if (name := digest(encode(key))) not in self._known:
            self._known[name] = find()
        return self._known[name]

    def close(self) -> None:
        self.pool.close()
        for repo in self.downloads.repos():
            self.downloads.delete(repo)


class Context:
    """Without a `folder`, the job is only looked at, as in a dry run, and leaves no files."""

    def __init__(
        self, job: Job, sweep: SweepResources, folder: JobFolder | None = None, listener: Listener | None = None
    ) -> None:
        self.job, self.sweep, self.folder, self._listener = job, sweep, folder, listener
        self.scenario = make_scenario(job.scenario)
        self.stage = Stage.CONFIG
        log = folder.log if folder else Path(os.devnull)
        group = WorkerGroup(log, job.launch.timeout, job.launch.max_bytes, self.enter, self.tick, job.launch.env)
        self.launcher = Launcher(sweep.pool, job.launch, group, _WORKER_MODULES)
        # The core on which the last round ended, on either side.
        self.last_core: int | None = None
        # Stops the model that was called last. That waits until something else needs the cores, because a virtual
        # machine's core that idles for a few milliseconds may be given away, and then runs slower for a while.
        self.pause_last: Callable[[], None] = lambda: None
        # Workers, cache entries and scratch folders, which last until the job ends.
        self.held = contextlib.ExitStack()

    def enter(self, stage: str) -> None:
        self.stage = self.scenario.stage_name(Stage(stage))
        if self._listener:
            if self.folder:
                write_atomically(self.folder.path / STAGE_FILE, stage)
            self._listener.stage(stage)

    def tick(self) -> None:
        if self.sweep.is_out_of_time:
            raise JobError(OUT_OF_TIME, Status.INCOMPLETE)
        if self._listener:
            self._listener.tick()

    def scratch(self, name: str) -> Path:
        """A new, empty folder."""
        root = self.folder.path.resolve() / SCRATCH_FOLDER if self.folder else Path(tempfile.gettempdir())
        with writing(root):
            root.mkdir(exist_ok=True)
            made = tempfile.TemporaryDirectory(prefix=f"{name}-", dir=root, ignore_cleanup_errors=True)
            return Path(self.held.enter_context(made))

    def ask_once(self, request: Request[T], python: str | None = None) -> T:
        """Asks a new worker, unless an earlier job of the sweep has asked the same."""
        key = [type(request).__name__, request, python, self.job.launch.env]
        return self.sweep.once(key, lambda: self.launcher.ask(request, python))

    def cached(self, kind: str, key: object, label: str, facts: type[T], build: Callable[[Path], T]) -> Entry[T]:
        key = [key, self.job.launch.env] if self.job.launch.env else key
        cache = self.sweep.once(["cache", self.job.cache], lambda: Cache(self.job.cache))
        return self.held.enter_context(cache.use(kind, key, label, facts, build, self.tick))
