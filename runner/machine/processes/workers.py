"""The parent's side of a worker process: requests, the time limit, the memory limit, and how it ended."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import psutil

from runner.errors import JobError
from runner.machine import cgroup, process_tree
from runner.machine.processes.channel import Channel
from runner.machine.processes.child import DUMP_SIGNAL
from runner.machine.processes.requests import Envelope, Reply, Request
from runner.machine.processes.supervisor import WorkerStatus
from runner.schema.units import MIB
from runner.status import Status

R = TypeVar("R")

_TICK_S = 0.5
_MEMORY_POLL_S = 0.1
# A round is over long before this, so memory is polled only in one that has run away.
_MEMORY_POLL_IN_ROUND_S = 1.0
_EXIT_WAIT_S = 5.0


@dataclass
class WorkerGroup:
    """What all of one job's workers share."""

    log: Path
    timeout: float
    max_bytes: int | None = None
    on_stage: Callable[[str], None] = lambda stage: None
    on_tick: Callable[[], None] = lambda: None
    env: dict[str, str] = field(default_factory=dict)
    live: list["WorkerProcess"] = field(default_factory=list)

    def resident_bytes(self) -> int:
        return sum(worker.resident_bytes() for worker in self.live)


class WorkerProcess:
    def __init__(self, connection: socket.socket, lifeline: socket.socket, group: WorkerGroup) -> None:
        self.channel = Channel(connection)
        self._lifeline = Channel(lifeline)
        self._group = group
        self._oom_kills = cgroup.oom_kills()
        self._ending: WorkerStatus | None = None
        self._closed = False
        hello = self._ask_supervisor(min(group.timeout, 60) + _EXIT_WAIT_S)
        if hello is None:
            connection.close()
            lifeline.close()
            raise JobError("The worker was killed while it started. Run the sweep again to retry.", Status.CRASHED)
        self.pid = hello.pid
        group.live.append(self)

    def call(self, request: Request[R]) -> R:
        self.send(request)
        return self.result_of(request)

    def send(self, request: Request[R]) -> None:
        with contextlib.suppress(ConnectionError):  # Reading finds out how it died.
            self.channel.send(Envelope.of(request))

    def result_of(self, request: Request[R]) -> R:
        while not (reply := self._next_reply(request.timed, request.has_time_limit)).final:
            if reply.stage:
                self._group.on_stage(reply.stage)
            elif not request.timed:
                self._group.on_tick()
        self.check_memory()
        return reply.result_of(request)

    def pause(self) -> None:
        """A stopped process uses no CPU, however long its thread pools would spin."""
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def release(self) -> None:
        """Takes it out of its job: a server outlives the job that started it."""
        if self in self._group.live:
            self._group.live.remove(self)

    def alive(self) -> bool:
        return not (self._closed or self._lifeline.has_message() or _readable([self._lifeline.socket], 0))

    def close(self) -> None:
        """Returns once it and all that it started are gone."""
        if self._closed:
            return
        self._closed = True
        self.release()
        with contextlib.suppress(OSError):
            self._lifeline.socket.shutdown(socket.SHUT_WR)
        self._ending = self._ending or self._ask_supervisor(_EXIT_WAIT_S)
        if self._ending is None:  # Its supervisor is gone, so nobody else will do this.
            self._signal(signal.SIGKILL)
        self.channel.socket.close()
        self._lifeline.socket.close()

    def resident_bytes(self) -> int:
        """Its own peak, so that a spike between two looks counts, plus what its children hold now."""
        total = 0
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            total = process_tree.peak_bytes([self.pid]) or process.memory_info().rss
            for child in process.children(recursive=True):
                total += child.memory_info().rss
        return total

    def _next_reply(self, timed: bool, has_time_limit: bool) -> Reply:
        deadline = time.monotonic() + self._group.timeout
        if self._group.max_bytes:
            poll_s = _MEMORY_POLL_IN_ROUND_S if timed else _MEMORY_POLL_S
        else:
            poll_s = self._group.timeout if timed else _TICK_S
        while not self.channel.has_message():
            left = deadline - time.monotonic() if has_time_limit else poll_s
            ended = self._lifeline.has_message()
            ready = _readable([self.channel.socket, self._lifeline.socket], 0 if ended else min(poll_s, max(left, 0)))
            if self.channel.socket in ready and self.channel.fill():
                continue
            if ready or ended:
                raise self._exit_error()
            if left <= 0:
                raise self._timeout_error()
            self.check_memory()
            if not timed:
                self._group.on_tick()
        return self.channel.receive(Reply) or Reply()

    def check_memory(self) -> None:
        limit = self._group.max_bytes
        if limit and (held := self._group.resident_bytes()) > limit:
            self.close()
            raise JobError(
                f"The job's processes held {held / MIB:.0f} MiB, over launcher.max_memory of {limit / MIB:.0f} MiB. "
                "Raise it, or use a smaller batch or model.",
                Status.OOM,
            )

    def _timeout_error(self) -> JobError:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, DUMP_SIGNAL)
        time.sleep(0.2)
        self.close()
        return JobError(
            f"No progress for {self._group.timeout:g} s; job.log shows where it hung. "
            "If it is only slow, raise launcher.timeout.",
            Status.TIMEOUT,
        )

    def _exit_error(self) -> JobError:
        self._ending = self._ask_supervisor(_EXIT_WAIT_S)
        self.close()
        code = (self._ending.exit_code or 0) if self._ending else -signal.SIGKILL
        if code == -signal.SIGKILL and cgroup.oom_kills() > self._oom_kills:
            return JobError(
                "The kernel killed the worker for lack of memory. Use a smaller batch or model.", Status.OOM
            )
        if code == -signal.SIGTERM:
            # Slurm and systemd signal every process at once. Ours is about to arrive, and makes this an interruption.
            time.sleep(0.5)
        how = f"was killed by {_signal_name(-code)}" if code < 0 else f"exited with code {code}"
        return JobError(f"The worker {how}. See job.log.", Status.CRASHED)

    def _ask_supervisor(self, timeout: float) -> WorkerStatus | None:
        """Waits for the supervisor's next message."""
        if self._lifeline.has_message() or _readable([self._lifeline.socket], timeout):
            return self._lifeline.receive(WorkerStatus)
        return None

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)


def _readable(sockets: list[socket.socket], seconds: float) -> list[socket.socket]:
    return select.select(sockets, [], [], seconds)[0]


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
