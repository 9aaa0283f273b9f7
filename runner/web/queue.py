"""Runs requests one at a time, each through the command line into a folder of its own. The queue is on disk."""

import contextlib
import fcntl
import functools
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runner.codec import JsonObject
from runner.config.arguments import argument, as_data
from runner.errors import StorageError, UsageError
from runner.files import read_text, write_atomically
from runner.jobs.folder import STAGE_FILE
from runner.status import Stage
from runner.sweep.output import make_dated_dir
from runner.web.request import Request, Values
from runner.web.settings import Settings

MAX_WAITING = 10
OUTPUT_FILE = ".output.log"
_REQUEST_FILE = ".request.json"
_POLL_S = 0.25
_GRACE_S = 20


@dataclass
class Run:
    folder: Path
    values: JsonObject
    # waiting, running, done, cancelled or stopped
    state: str = "waiting"
    reason: str = ""

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "running")

    def save(self) -> None:
        stored = {"values": self.values, "state": self.state, "reason": self.reason}
        write_atomically(self.folder / _REQUEST_FILE, json.dumps(stored), durable=True)


class Queue:
    def __init__(self, settings: Settings, read: Callable[[Values], Request]) -> None:
        self._settings, self._read, self._root = settings, read, settings.paths[0]
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self.runs = {run.folder: run for run in map(_load, sorted(self._root.glob(f"*/{_REQUEST_FILE}"))) if run}
        # The running job, and its stage.
        self.stage: tuple[str, str] | None = None
        # Grows with each change that a visitor could see.
        self.version = 0

    @property
    def is_timing(self) -> bool:
        return self.stage is not None and self.stage[1] == Stage.RUN

    def waiting(self) -> list[Run]:
        return [run for run in list(self.runs.values()) if run.state == "waiting"]

    def submit(self, values: Values) -> Run:
        with self._changed:
            if len(self.waiting()) >= MAX_WAITING:
                raise UsageError(f"The queue is full: {MAX_WAITING} runs are waiting. Try again later, or cancel one.")
            run = Run(make_dated_dir(self._root), {key: value for key, value in values.items() if value})
            run.save()
            self.runs[run.folder] = run
            self._note_change()
        return run

    def cancel(self, folder: Path) -> None:
        with self._changed:
            if (run := self.runs.get(folder)) and run.is_open:
                self._set(run, "cancelled")

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """The current run is interrupted, and the next server resumes it."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()

    def _work(self) -> None:
        while run := self._next():
            try:
                reason = self._execute(run)
            except (OSError, StorageError) as error:
                reason = f"It could not be started: {error}"
            with self._changed:
                self.stage = None
                if run.state == "running" and not self._closing:
                    self._set(run, "stopped" if reason else "done", reason)
                self._note_change()

    def _next(self) -> Run | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or self.waiting())
            if self._closing:
                return None
            self._set(run := self.waiting()[0], "running")
            return run

    def _execute(self, run: Run) -> str:
        """Returns why the run had to stop, or nothing if it ran to its end."""
        # Checked again: the file may be older than the operator's present rules.
        request = self._read(run.values)
        if request.mistakes:
            return next(iter(request.mistakes.values()))
        settings = self._settings
        imposed = {"output_dir": as_data(str(run.folder)), "max_parameters": settings.max_parameters}
        imposed["launcher.max_memory"] = f"{settings.max_memory_mib}MiB"
        # The command inherits the lock, so one that outlived a killed server still keeps the machine to itself.
        with (self._root / ".timing.lock").open("a") as lock, (run.folder / OUTPUT_FILE).open("ab") as output:
            while not _try_lock(lock) and self._is_wanted(run):
                self._pause()
            deadline = time.monotonic() + settings.max_seconds
            for words in request.commands():
                command = [sys.executable, "-m", "runner", *words, *(argument(*pair) for pair in imposed.items())]
                if self._is_wanted(run) and self._follow(run, command, lock, output, deadline) == 2:
                    return read_text(run.folder / OUTPUT_FILE).rpartition("Error: ")[2]
                if time.monotonic() > deadline:
                    return f"It reached this app's limit of {settings.max_seconds:g} s for a run."
        return ""

    def _follow(self, run: Run, command: list[str], lock: IO[str], output: IO[bytes], deadline: float) -> int:
        start = functools.partial(subprocess.Popen, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        # Its own session, so that Ctrl-C reaches only the server.
        with start(command, pass_fds=[lock.fileno()], start_new_session=True) as process:
            while process.poll() is None and self._is_wanted(run) and time.monotonic() <= deadline:
                self._pause()
                stages = ((file.parent.name, read_text(file)) for file in run.folder.glob(f"*/{STAGE_FILE}"))
                if (stage := next(stages, None)) != self.stage:
                    self.stage, self.version = stage, self.version + 1
            process.send_signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
            process.kill()
        return process.returncode

    def _is_wanted(self, run: Run) -> bool:
        return run.state == "running" and not self._closing

    def _pause(self) -> None:
        with self._changed:
            self._changed.wait(_POLL_S)

    def _set(self, run: Run, state: str, reason: str = "") -> None:
        run.state, run.reason = state, reason
        with contextlib.suppress(StorageError):  # The queue must go on, on a full disk too.
            run.save()
        self._note_change()

    def _note_change(self) -> None:
        self.version += 1
        self._changed.notify_all()


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _load(file: Path) -> Run | None:
    try:
        stored = json.loads(file.read_bytes())
        state = "waiting" if stored["state"] == "running" else str(stored["state"])
        return Run(file.parent, dict(stored["values"]), state, str(stored["reason"]))
    except (OSError, ValueError, TypeError, KeyError):
        return None
