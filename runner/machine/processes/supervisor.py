"""Each worker has a supervisor process, which reports how it exited and kills whatever it started.

The supervisor holds one end of a socket, the lifeline, and the parent holds the other. The kernel closes it however the
parent dies, so nothing outlives the parent, even after SIGKILL.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from runner.machine.process_tree import parents
from runner.machine.processes.channel import Channel

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class WorkerStatus:
    """The supervisor sends one when its worker has started, and one when it has ended."""

    pid: int
    exit_code: int | None = None


def supervise(lifeline: Channel, connection: int, work: Callable[[], object]) -> NoReturn:
    """Runs `work` in a child. `connection` is the child's socket, which only the child may hold."""
    # Grandchildren that leave their process group come to us when their parent dies.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    worker = os.fork()
    if worker == 0:
        lifeline.socket.close()
        _become_worker()
        work()
        os._exit(0)
    os.close(connection)
    with contextlib.suppress(OSError):
        lifeline.send(WorkerStatus(worker))
    threading.Thread(target=_kill_when_parent_goes, args=(lifeline, worker), daemon=True).start()
    ended, status = os.wait()
    while ended != worker:  # An orphan that came to us.
        ended, status = os.wait()
    _kill_the_rest(worker)
    with contextlib.suppress(OSError):
        lifeline.send(WorkerStatus(worker, os.waitstatus_to_exitcode(status)))
    os._exit(0)


def _become_worker() -> None:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    die_with_parent()
    # When memory runs out, the kernel should take a worker and not the process that writes the report.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _kill_when_parent_goes(lifeline: Channel, worker: int) -> None:
    lifeline.fill()
    with contextlib.suppress(ProcessLookupError):
        os.kill(worker, signal.SIGKILL)


def _kill_the_rest(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(child, signal.SIGKILL)
                time.sleep(0.002)


def _children() -> list[int]:
    return [child for child, parent in parents().items() if parent == os.getpid()]


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
