"""A worker that is the parent itself, so that a debugger can step into a job."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from runner.codec import decode, encode
from runner.machine.cores import allowed_cores, pin
from runner.machine.processes.child import COMPILE_CACHES
from runner.machine.processes.requests import Envelope, Request, WorkerState, answer
from runner.machine.processes.workers import WorkerGroup
from runner.privacy import switch_off_telemetry

R = TypeVar("R")


class InlineWorker:
    def __init__(self, group: WorkerGroup, *, verbose: bool) -> None:
        self._log = None if verbose else group.log
        self._cores, self._environment = allowed_cores(), dict(os.environ)
        self._added = [*COMPILE_CACHES, *group.env]
        os.environ.update(group.env)
        switch_off_telemetry()
        self._stages: list[str | None] = []
        self._group = group
        self._state = WorkerState(self._stages.append)

    def call(self, request: Request[R]) -> R:
        try:
            with _output_to(self._log) if self._log else contextlib.nullcontext():
                reply = answer(_through_json(Envelope.of(request)), self._state)
                return _through_json(reply).result_of(request)
        finally:
            for stage in filter(None, self._stages):
                self._group.on_stage(stage)
            self._stages.clear()

    def pause(self) -> None:
        """Inline jobs are never paired, so nobody waits."""

    def resume(self) -> None:
        pass

    def close(self) -> None:
        self._state.closing.close()
        self._state.kept = None
        pin(self._cores)
        for name in self._added:
            os.environ.pop(name, None)
        os.environ.update(self._environment)


def _through_json(message: R) -> R:
    """A copy, as a real worker would get it."""
    return decode(type(message), json.loads(encode(message)))


@contextlib.contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """By descriptor, since native libraries do not write through sys.stdout."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with log.open("ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        _flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
