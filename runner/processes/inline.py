"""A worker that is the parent itself, so that a debugger can step into a job."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.machine.cores import allowed_cores, pin
from runner.privacy import switch_off_telemetry
from runner.processes.channel import Message
from runner.processes.workers import Supervision, unwrap
from runner.worker.files import COMPILE_CACHES
from runner.worker.steps import Steps


class InlineWorker:
    def __init__(self, supervision: Supervision, *, verbose: bool) -> None:
        switch_off_telemetry()
        self._log = None if verbose else supervision.log
        self._cores, self._environment = allowed_cores(), dict(os.environ)
        self._stages: list[str | None] = []
        self._supervision = supervision
        self._steps = Steps(self._stages.append, lambda: None)

    def call(self, step: str, *, timed: bool = False, patient: bool = False, **arguments: Any) -> Message:
        try:
            with _output_to(self._log) if self._log else contextlib.nullcontext():
                # Through JSON both ways, as for a real worker.
                reply = self._steps.answer(step, json.loads(json.dumps(arguments)))
                return unwrap(json.loads(json.dumps(reply)))
        finally:
            for stage in filter(None, self._stages):
                self._supervision.on_stage(stage)
            self._stages.clear()

    def pause(self) -> None:
        """Inline jobs are never paired, so nobody waits."""

    def resume(self) -> None:
        pass

    def close(self) -> None:
        self._steps.state = None
        pin(self._cores)
        for name in COMPILE_CACHES:
            os.environ.pop(name, None)
        os.environ.update(self._environment)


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
