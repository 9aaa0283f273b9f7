"""Runs requests one at a time, each through the command line into a folder of its own. The queue is on disk."""

import contextlib
import fcntl
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

import psutil

from runner.cli.web import command
from runner.cli.web.forms.base import Request, Values, arguments
from runner.cli.web.run import OUTPUT_FILE, REQUEST_FILE, Run, RunState, load_run
from runner.cli.web.settings import Settings
from runner.cli.web.uploads import EXAMPLES_FOLDER
from runner.errors import StorageError, UsageError
from runner.files import read_text, writing
from runner.job.folder import STAGE_FILE
from runner.results.report import now
from runner.runs.sweep.output import make_dated_dir
from runner.status import INTERRUPTED, Stage

MAX_WAITING = 10
_POLL_S = 0.25
_GRACE_S = 20


class Queue:
    def __init__(self, settings: Settings, check: Callable[[Run], Request]) -> None:
        """`check` gives a run's commands, from its stored values."""
        self._settings = settings
        self._check = check
        self._root = settings.paths[0]
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        stored = map(load_run, sorted(self._root.glob(f"*/{REQUEST_FILE}")))
        self.runs = {run.folder: run for run in stored if run}
        # The stage of each job that is under way. A race has several, and the latest comes last.
        self.stages: dict[str, str] = {}
        # Grows with each change that a visitor could see.
        self.version = 0

    @property
    def is_timing(self) -> bool:
        return Stage.RUN in self.stages.values()

    def waiting(self) -> list[Run]:
        return [run for run in list(self.runs.values()) if run.state == RunState.WAITING]

    def submit(self, values: Values, examples: Path | None = None) -> Run:
        """Raises UsageError or StorageError."""
        with self._changed:
            self._refuse_if_full()
            given = {key: value for key, value in values.items() if value}
            run = Run(make_dated_dir(self._root), given, submitted_at=now())
            if examples:
                kept = run.folder / EXAMPLES_FOLDER
                with writing(kept):
                    kept.mkdir()
                    shutil.copy(examples, kept)
            run.save()
            self.runs[run.folder] = run
            self._note_change()
        return run

    def cancel(self, folder: Path) -> None:
        """A finished run that was resumed is finished again."""
        with self._changed:
            if (run := self.runs.get(folder)) and run.is_open:
                self._set(run, RunState.DONE if run.was_done else RunState.CANCELLED)

    def resume(self, folder: Path) -> None:
        """It goes to the end of the queue, and measures only what has no result yet. Raises UsageError."""
        with self._changed:
            if (run := self.runs.get(folder)) and not run.is_open and not run.process():
                self._refuse_if_full()
                self.runs[folder] = self.runs.pop(folder)
                run.was_done |= run.state == RunState.DONE
                self._set(run, RunState.WAITING)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """The current run is interrupted, and the next server resumes it."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()

    def _refuse_if_full(self) -> None:
        if len(self.waiting()) >= MAX_WAITING:
            raise UsageError(f"The queue is full: {MAX_WAITING} runs are waiting. Try again later, or cancel one.")

    def _work(self) -> None:
        for orphan in list(self.runs.values()):
            if orphan.process():
                self._adopt(orphan)
        while run := self._next():
            try:
                self._end(run, self._execute(run))
            except (OSError, StorageError) as error:
                self._end(run, f"It could not be started: {error}")

    def _adopt(self, run: Run) -> None:
        """Follows the command of a server that was killed. Only a second start shows how that ended."""
        self._follow(run, lambda: run.process() is not None)
        self._end(run, self._overdue(run), RunState.WAITING)

    def _next(self) -> Run | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or self.waiting())
            if self._closing:
                return None
            run = self.waiting()[0]
            self._set(run, RunState.RUNNING)
            return run

    def _end(self, run: Run, reason: str, otherwise: RunState = RunState.DONE) -> None:
        with self._changed:
            self.stages = {}
            if self._is_wanted(run):
                self._set(run, RunState.STOPPED if reason else otherwise, reason)
            self._note_change()

    def _execute(self, run: Run) -> str:
        """Returns why the run had to stop, or nothing if it ran to its end."""
        # Checked again: the file may be older than the operator's present rules.
        request = self._check(run)
        settings = self._settings
        if request.mistakes:
            return next(iter(request.mistakes.values()))
        imposed = {"max_parameters": settings.max_parameters, "launcher.max_memory": f"{settings.max_memory_mib}MiB"}
        limits = [run.output_argument, *arguments(imposed)]
        # The command inherits the lock, so whatever outlives a killed server still keeps the machine to itself.
        with (self._root / ".timing.lock").open("a") as lock:
            while not _try_lock(lock) and self._is_wanted(run):
                self._pause()
            run.deadline = time.time() + settings.max_seconds
            for words in request.commands:
                if self._is_wanted(run) and (reason := self._run_command(run, [*words, *limits], lock)):
                    return reason
        return ""

    def _run_command(self, run: Run, words: list[str], lock: IO[str]) -> str:
        with (run.folder / OUTPUT_FILE).open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", command.__name__, *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                pass_fds=[lock.fileno()],
                start_new_session=True,  # So that Ctrl-C reaches only the server.
            )
        with self._changed:
            run.pid = process.pid
            self._set(run, run.state)
        self._follow(run, lambda: process.poll() is None)
        _, told = process.communicate()
        return self._overdue(run) or _fault(process.returncode, told.decode(errors="replace").strip())

    def _follow(self, run: Run, is_alive: Callable[[], bool]) -> None:
        """Returns once its command has ended, or has been ended."""
        while is_alive() and self._is_wanted(run) and not self._overdue(run):
            self._pause()
            if (stages := _stages(run.folder)) != self.stages:
                self.stages = stages
                self.version += 1
        for stop in (signal.SIGTERM, signal.SIGKILL):
            if process := run.process():
                with contextlib.suppress(psutil.Error):
                    process.send_signal(stop)
            until = time.monotonic() + _GRACE_S
            while is_alive() and time.monotonic() < until:
                time.sleep(_POLL_S / 5)

    def _overdue(self, run: Run) -> str:
        is_late = time.time() > run.deadline
        return f"It reached this app's limit of {self._settings.max_seconds:g} s for a run." if is_late else ""

    def _is_wanted(self, run: Run) -> bool:
        return run.state == RunState.RUNNING and not self._closing

    def _pause(self) -> None:
        with self._changed:
            self._changed.wait(_POLL_S)

    def _set(self, run: Run, state: RunState, reason: str = "") -> None:
        run.state = state
        run.reason = reason
        with contextlib.suppress(StorageError):  # The queue must go on, on a full disk too.
            run.save()
        self._note_change()

    def _note_change(self) -> None:
        self.version += 1
        self._changed.notify_all()


def _fault(code: int, told: str) -> str:
    """Why a command did not come to its end. With exit code 1 alone it did, and some job failed."""
    if code == 0:
        return ""
    if code == -signal.SIGKILL:
        return f"Its process was killed by signal {-code}, perhaps for lack of memory."
    if code < 0:
        return f"Its process was killed by signal {-code}."
    if code == INTERRUPTED:
        return "Its process was interrupted from outside this app."
    return told


def _stages(folder: Path) -> dict[str, str]:
    found = []
    for file in folder.glob(f"*/{STAGE_FILE}"):
        with contextlib.suppress(OSError):  # Its job has just ended.
            found.append((file.stat().st_mtime_ns, file.parent.name, read_text(file)))
    return {job: stage for _, job, stage in sorted(found)}


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
