"""Starts one job's workers as its launcher says: forked, spawned, as ranks, or in this very process."""

import contextlib
import sys
from dataclasses import dataclass, field
from typing import TypeVar

from runner.errors import JobError
from runner.extras import install_extras
from runner.machine.processes.inline import InlineWorker
from runner.machine.processes.pool import Pool, interpreter
from runner.machine.processes.ranks import Ranks
from runner.machine.processes.requests import EnableNvtx, Imports, Preload, Request
from runner.machine.processes.workers import WorkerGroup, WorkerProcess

R = TypeVar("R")
Worker = WorkerProcess | InlineWorker


@dataclass(frozen=True)
class LaunchSettings:
    kind: str
    start_method: str  # inline, fork, spawn or auto
    ranks_per_node: int
    nodes: int
    timeout: float
    max_bytes: int | None
    nvtx: bool
    verbose: bool
    env: dict[str, str] = field(default_factory=dict)
    may_install: bool = False


class Launcher:
    def __init__(
        self, pool: Pool, settings: LaunchSettings, group: WorkerGroup, common_imports: tuple[str, ...]
    ) -> None:
        """`common_imports` are the modules that nearly every worker needs. The first fork server imports them."""
        self._pool, self._settings, self._group = pool, settings, group
        self._common_imports = common_imports

    def ask(self, request: Request[R], python: str | None = None) -> R:
        """Runs one request in a worker of its own."""
        try:
            with contextlib.closing(self.start(request.imports, python, forkable=request.forkable)) as worker:
                return worker.call(request)
        except JobError as error:
            # Only a model's files show that it needs an extra, such as timm or peft.
            if python or not self._settings.may_install or not error.extra or not install_extras([error.extra]):
                raise
        # transformers notes at its import which libraries there are.
        self._pool.close()
        return self.ask(request)

    def start(self, imports: Imports, python: str | None = None, *, forkable: bool = True) -> Worker:
        worker: Worker
        if self._settings.start_method == "inline":
            worker = InlineWorker(self._group, verbose=self._settings.verbose)
        else:
            fork = self._forks(forkable)
            imports = self._with_common(imports, python) if fork else imports
            worker = self._pool.start(imports, self._group, python=python, fork=fork)
        # Another environment may lack the package.
        if self._settings.nvtx and python is None:
            worker.call(EnableNvtx())
        return worker

    def start_ranks(self, imports: Imports) -> Ranks:
        agent = self._pool.start((), self._group, python=None, fork=self._forks(True))
        setup: list[Request[None]] = [Preload.of(imports)]
        if self._settings.nvtx:
            setup.append(EnableNvtx())
        return Ranks(agent, self._settings.ranks_per_node, self._settings.nodes, self._group, setup)

    def import_ahead(self, imports: Imports, python: str | None, *, forkable: bool) -> None:
        """Pays for the imports that happen once a sweep, so that they do not count as the cost of one `start`."""
        if self._forks(forkable):
            imports = self._with_common(imports, python)
            self._pool.server(interpreter(python, self._group), imports, self._group)

    def _with_common(self, imports: Imports, python: str | None) -> Imports:
        # Another environment may lack numpy, and must still be able to say what it has.
        return imports if python else (self._common_imports, *imports)

    def _forks(self, forkable: bool) -> bool:
        method = self._settings.start_method
        # On macOS, system libraries that PyTorch loads do not survive a fork.
        return method == "fork" or (method == "auto" and forkable and sys.platform == "linux")
