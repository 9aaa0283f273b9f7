"""One run of the app, as its folder stores it, and the process that works on it."""

import contextlib
import json
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import msgspec
import psutil

from runner.codec import JsonObject
from runner.config.arguments import argument, as_data
from runner.files import write_atomically

REQUEST_FILE = ".request.json"
OUTPUT_FILE = ".output.log"


class RunState(StrEnum):
    WAITING = auto()
    RUNNING = auto()
    # Its command came to its end. Its rows say how well that went.
    DONE = auto()
    CANCELLED = auto()
    STOPPED = auto()


@dataclass
class Run:
    folder: Path
    values: JsonObject
    state: RunState = RunState.WAITING
    reason: str = ""
    submitted_at: str = ""
    # Of its latest command, and when that must have ended, by time.time.
    pid: Annotated[int, msgspec.Meta(ge=0)] | None = None
    deadline: float = 0.0
    # Whether it had come to its end before it was resumed.
    was_done: bool = False

    @property
    def is_open(self) -> bool:
        return self.state in (RunState.WAITING, RunState.RUNNING)

    @property
    def output_argument(self) -> str:
        return argument("output_dir", as_data(str(self.folder)))

    def process(self) -> psutil.Process | None:
        """Its command, if that is alive. It outlives a server that was killed, and its id may go to another program."""
        with contextlib.suppress(psutil.Error):
            if self.pid and self.output_argument in (process := psutil.Process(self.pid)).cmdline():
                return process
        return None

    def save(self) -> None:
        stored = {name: value for name, value in vars(self).items() if name != "folder"}
        write_atomically(self.folder / REQUEST_FILE, json.dumps(stored), durable=True)


def load_run(file: Path) -> Run | None:
    """One that was running waits for its turn again, unless its command still is."""
    try:
        run = msgspec.convert(json.loads(file.read_bytes()) | {"folder": file.parent}, Run)
    except (OSError, ValueError, TypeError):
        return None
    if run.state == RunState.RUNNING and not run.process():
        run.state = RunState.WAITING
    return run
