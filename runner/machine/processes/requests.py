"""What the parent asks of a worker, and what comes back. mypy checks both ends against these types."""

import contextlib
import functools
import gc
import importlib
import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from runner.codec import decode
from runner.errors import JobError
from runner.machine.processes.failures import Failure, describe_failure
from runner.machine.processes.nvtx_ranges import NvtxRanges

R = TypeVar("R")

# Groups of modules. The server for (A, B) is forked from the server for (A,), so an exporter's patches never reach
# the processes that are timed.
Imports = tuple[tuple[str, ...], ...]


@dataclass
class WorkerState:
    """The process that a request runs in."""

    send_progress: Callable[[str | None], None]
    # Maps the pages of its libraries back into a forked process, so that they are not counted as the model's.
    touch_libraries: Callable[[], object] = lambda: None
    nvtx: NvtxRanges = field(default_factory=NvtxRanges)
    # What one request leaves for the next.
    kept: Any = None
    # What an inline worker must undo when it is closed. Any other is killed, with all that it started.
    closing: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def progress(self, stage: str | None = None) -> None:
        """Tells the parent of a new stage or, without one, that work goes on."""
        if stage:
            self.nvtx.stage(stage)
        self.send_progress(stage)


class Request(ABC, Generic[R]):
    """A frozen dataclass that is sent to a worker, which calls its `run` and sends the result back.

    The parent imports its module too, so that module imports ML libraries only inside functions.
    """

    # While a timed request runs, the parent does nothing.
    timed: ClassVar[bool] = False
    has_time_limit: ClassVar[bool] = True

    @abstractmethod
    def run(self, worker: WorkerState) -> R: ...

    @property
    def imports(self) -> Imports:
        """What a worker that is started for this request should have imported already."""
        return ()

    @property
    def forkable(self) -> bool:
        return True


@dataclass(frozen=True)
class Envelope:
    """A request as it is sent: the name of its class, and its fields."""

    module: str
    name: str
    fields: Any

    @classmethod
    def of(cls, request: Request[Any]) -> "Envelope":
        return cls(type(request).__module__, type(request).__name__, request)

    def open(self) -> Request[Any]:
        return decode(vars(importlib.import_module(self.module))[self.name], self.fields)


@dataclass(frozen=True)
class Reply:
    """Any number that report progress come before the `final` one."""

    final: bool = True
    stage: str | None = None
    result: Any = None
    failure: Failure | None = None

    def result_of(self, request: Request[R]) -> R:
        if self.failure:
            raise JobError(self.failure.message, self.failure.status, extra=self.failure.extra)
        return decode(_result_type(type(request).run), self.result)


@functools.cache
def _result_type(run: Any) -> Any:
    return typing.get_type_hints(run)["return"]


def answer(envelope: Envelope, worker: WorkerState) -> Reply:
    snake_case = re.sub("(?<!^)(?=[A-Z])", "_", envelope.name).lower()
    try:
        with worker.nvtx.step(snake_case):
            return Reply(result=envelope.open().run(worker))
    except (Exception, SystemExit) as error:
        return Reply(failure=describe_failure(error))


@dataclass(frozen=True)
class Preload(Request[None]):
    modules: list[str]

    @classmethod
    def of(cls, imports: Imports) -> "Preload":
        return cls([module for modules in imports for module in modules])

    def run(self, worker: WorkerState) -> None:
        # Imports allocate much and free little, so collecting garbage during them only costs time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            for module in self.modules:
                worker.progress()
                importlib.import_module(module)
        finally:
            if collecting:
                gc.enable()


@dataclass(frozen=True)
class EnableNvtx(Request[None]):
    def run(self, worker: WorkerState) -> None:
        worker.nvtx.switch_on()


@dataclass(frozen=True)
class Serve(Request[None]):
    """After its reply, the worker does nothing but fork other workers."""

    def run(self, worker: WorkerState) -> None:
        worker.touch_libraries()
