"""What the jobs of one sweep share, and one job's access to it."""

import contextlib
import dataclasses
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeVar

from runner.files import digest, write_atomically, writing
from runner.jobs.cache import Cache, cache_root
from runner.jobs.downloads import Downloads
from runner.jobs.folder import SCRATCH_FOLDER, STAGE_FILE
from runner.processes.channel import Message
from runner.processes.inline import InlineWorker
from runner.processes.pool import Imports, Pool
from runner.processes.workers import Supervision, Worker
from runner.scenarios import scenario_class
from runner.schema.launchers import ProcessOptions
from runner.schema.root import Config
from runner.schema.units import parse_size

T = TypeVar("T")


class Listener(Protocol):
    """Hears of a job's progress. It is never called while a round is timed."""

    def stage(self, name: str) -> None: ...

    def tick(self) -> None: ...


class Shared:
    def __init__(self) -> None:
        self.pool = Pool()
        self.downloads = Downloads()
        self._caches: dict[Path, Cache] = {}
        self._known: dict[str, Any] = {}

    def cache(self, config: Config) -> Cache:
        root = cache_root(config.cache_dir)
        return self._caches.setdefault(root, Cache(root))

    def once(self, key: object, find: Callable[[], T]) -> T:
        """Asks a worker only once a sweep. A failure is not remembered."""
        if (name := digest(key)) not in self._known:
            self._known[name] = find()
        return self._known[name]

    def close(self) -> None:
        self.pool.close()
        for repo in self.downloads.repos():
            self.downloads.delete(repo)


class Context:
    def __init__(self, config: Config, shared: Shared, log: Path, listener: Listener | None = None) -> None:
        self.config = config
        self.shared = shared
        self.listener = listener
        self.stage = "config"
        self.folder = log.parent
        self._scenario_class = scenario_class(config.scenario.kind)
        self.process = config.launcher if isinstance(config.launcher, ProcessOptions) else None
        limits = self.process or ProcessOptions()
        max_bytes = parse_size(limits.max_memory) if limits.max_memory else None
        self.supervision = Supervision(log, limits.timeout, max_bytes, self.enter, self.tick)
        self.scenario = dataclasses.asdict(config.scenario)
        # Where the last round ended, on either side.
        self.last_core: int | None = None
        # Workers and cache entries that last until the job ends.
        self.held = contextlib.ExitStack()

    def enter(self, stage: str) -> None:
        self.stage = self.stage_name(stage)
        if self.listener:
            write_atomically(self.folder / STAGE_FILE, stage)
            self.listener.stage(stage)

    def stage_name(self, stage: str) -> str:
        return self._scenario_class.stages.get(stage, stage)

    def scratch(self, name: str) -> Path:
        """A new, empty folder that lasts until the job ends."""
        with writing(root := self.folder / SCRATCH_FOLDER):
            root.mkdir(exist_ok=True)
            return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=root)).resolve()

    def tick(self) -> None:
        if self.listener:
            self.listener.tick()

    def start(self, imports: Imports, *, python: str | None = None, forkable: bool = True) -> Worker:
        worker: Worker
        if self.process is None:
            worker = InlineWorker(self.supervision, verbose=self.config.verbose)
        else:
            worker = self.shared.pool.start(imports, self.supervision, python=python, fork=self._forks(forkable))
        # Another environment may lack the package.
        if self.config.nvtx and python is None:
            worker.call("steps.mark")
        return worker

    def warm(self, imports: Imports, *, python: str | None = None, forkable: bool = True) -> None:
        """Does the importing that is paid once a sweep, so that the cost of `start` can be told apart."""
        if self._forks(forkable):
            self.shared.pool.server(python or sys.executable, imports, self.supervision)

    @contextlib.contextmanager
    def worker(self, imports: Imports, *, python: str | None = None, forkable: bool = True) -> Iterator[Worker]:
        with contextlib.closing(self.start(imports, python=python, forkable=forkable)) as worker:
            yield worker

    def ask(self, imports: Imports, step: str, *, python: str | None = None, **arguments: Any) -> Message:
        """One step in a worker of its own."""
        with self.worker(imports, python=python) as worker:
            return worker.call(step, **arguments)

    def _forks(self, forkable: bool) -> bool:
        method = self.process.start_method if self.process else None
        # On macOS, system libraries that PyTorch loads do not survive a fork.
        return method == "fork" or (method == "auto" and forkable and sys.platform == "linux")
