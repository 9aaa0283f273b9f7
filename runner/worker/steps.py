"""The requests that a worker answers. Each step imports what it needs, so that a server stays bare."""

import dataclasses
import errno
import gc
import importlib
import traceback
from collections.abc import Callable
from typing import Any

from runner.errors import JobError, UsageError, short_message, whole_message
from runner.processes.channel import Message
from runner.processes.marks import Marks
from runner.status import Status

_OUT_OF_MEMORY: tuple[str, ...] = (
    "bad_alloc",
    "can't allocate memory",
    "cannot allocate memory",
    "failed to allocate",
    "out of memory",
)
_OUT_OF_MEMORY += ("cublas_status_alloc_failed", "oom when allocating")
_DISK_FULL = ("no space left on device", "disk quota exceeded")


class Steps:
    """A request names `module.function` in this package. The function gets this object first."""

    def __init__(self, progress: Callable[[str | None], None], settle: Callable[[], object]) -> None:
        self._tell = progress
        self.marks = Marks()
        self.settle = settle
        # What one step leaves for the next.
        self.state: Any = None

    def progress(self, stage: str | None) -> None:
        """Tells the parent of a new stage or, with None, that work goes on."""
        if stage:
            self.marks.stage(stage)
        self._tell(stage)

    def run(self, step: str, arguments: dict[str, Any]) -> Any:
        module, _, function = step.partition(".")
        with self.marks.step(function):
            return getattr(
                importlib.import_module(f"runner.{'processes' if module == 'rank' else 'worker'}.{module}"), function
            )(self, **arguments)

    def answer(self, step: str, arguments: dict[str, Any]) -> Message:
        try:
            result = self.run(step, arguments)
        except (JobError, UsageError) as error:
            return {"error": str(error), "status": getattr(error, "status", Status.FAILED)}
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            return _describe(error)
        plain = (
            dataclasses.asdict(result) if dataclasses.is_dataclass(result) and not isinstance(result, type) else result
        )
        return {"result": plain or {}}


def mark(steps: Steps) -> None:
    steps.marks.switch_on()


def preload(steps: Steps, modules: list[str]) -> None:
    # Imports make much and free little, so collecting during them only costs time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        for module in modules:
            steps.progress(None)
            importlib.import_module(module)
    finally:
        if collecting:
            gc.enable()


def _describe(error: BaseException) -> Message:
    """Only text leaves the worker, so an exception that cannot be pickled is like any other."""
    text = short_message(error)
    everything = f"{whole_message(error)} {text}".lower()
    if isinstance(error, MemoryError) or any(sign in everything for sign in _OUT_OF_MEMORY):
        return {"error": f"Out of memory ({text}). Use a smaller batch or model.", "status": Status.OOM}
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG) or any(sign in everything for sign in _DISK_FULL):
        return {"error": f"The disk is full ({text}). Free some space, or move cache_dir.", "status": Status.FAILED}
    return {"error": text, "status": Status.FAILED}
