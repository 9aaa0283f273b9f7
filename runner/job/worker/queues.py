"""The one queue that a job's replicas take their requests from.

No process sends requests. Every replica knows when each is due, and a small shared file says which have been taken.
So no sender competes with the model for its cores, and a request is late only if a sleeping replica wakes late.
"""

import bisect
import fcntl
import math
import mmap
import threading
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# The file holds floats: the number of requests taken, when the run was stopped, and each client's next due time.
_TAKEN, _STOPPED, _CLIENTS = 0, 1, 2
_POLL_S = 0.0005
_PROGRESS_S = 1.0
# A sleep ends up to this much late, so it is asked to end that much sooner.
_SPIN_S = 0.0003


@dataclass(frozen=True)
class Batching:
    max_size: int = 1
    max_wait_s: float = 0.0


class Batch(NamedTuple):
    # The number of its first request. The others follow.
    first: int
    due_s: list[float]
    # When it could have been taken.
    ready_s: float
    clients: Sequence[int] = ()


@dataclass(frozen=True)
class OpenLoop:
    """Requests are due at set times. The run stops once one has been open for `patience_s`."""

    due_s: list[float]
    patience_s: float


@dataclass(frozen=True)
class ClosedLoop:
    """Each client's next request is due when its last has ended."""

    clients: int
    seconds: float
    least_requests: int
    most_requests: int


@dataclass(frozen=True)
class QueueSettings:
    file: Path
    # A reading of time.perf_counter, which all processes of a machine share.
    start: float
    batching: Batching
    replicas: int
    # How many requests each replica has open at once, at most.
    threads: int


def reset_queue(file: Path, clients: int) -> None:
    file.write_bytes(array("d", [0, math.inf, *[0] * clients]).tobytes())


def stopped_at(file: Path) -> float:
    """Infinite if the run was not stopped."""
    return array("d", file.read_bytes())[_STOPPED]


class Queue(ABC):
    """Its code runs between two calls, when the processor's caches are cold. So there is little of it."""

    def __init__(self, settings: QueueSettings, progress: Callable[[], object]) -> None:
        self.start, self._batching, self._progress = settings.start, settings.batching, progress
        self._file, self._is_shared = settings.file.open("r+b"), settings.replicas > 1
        self._state = memoryview(mmap.mmap(self._file.fileno(), 0)).cast("d")
        self._among_threads, self._reported_s = threading.Lock(), 0.0
        # A thread that spins would keep Python from the others.
        self._spin_s = _SPIN_S if settings.threads == 1 else 0.0

    def now(self) -> float:
        return time.perf_counter() - self.start

    @abstractmethod
    def take(self) -> Batch | None:
        """Waits for the next batch. None when the run is over."""

    @abstractmethod
    def done(self, batch: Batch, end_s: float) -> None: ...

    @abstractmethod
    def has_due(self) -> bool:
        """Whether a request could be taken now."""

    def stop(self) -> None:
        self._state[_STOPPED] = min(self._state[_STOPPED], self.now())

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> None:
        """Waits to be at the head of the queue. The kernel frees the lock of a replica that dies."""
        self._among_threads.acquire()
        if self._is_shared:
            fcntl.flock(self._file, fcntl.LOCK_EX)

    def __exit__(self, *error: object) -> None:
        if self._is_shared:
            fcntl.flock(self._file, fcntl.LOCK_UN)
        self._among_threads.release()

    def _wait_until(self, moment_s: float) -> float:
        while True:
            if (now := time.perf_counter() - self.start) > self._reported_s + _PROGRESS_S:
                self._reported_s = now
                self._progress()
            elif now >= moment_s:
                return now
            elif (sleep_s := moment_s - now - self._spin_s) > 0:
                time.sleep(min(sleep_s, _PROGRESS_S))


class OpenQueue(Queue):
    def __init__(self, loop: OpenLoop, settings: QueueSettings, progress: Callable[[], object]) -> None:
        super().__init__(settings, progress)
        self._loop = loop
        # When each batch that this replica works on was ready.
        self._open: dict[int, float] = {}

    def take(self) -> Batch | None:
        due, state = self._loop.due_s, self._state
        with self:
            if (first := int(state[_TAKEN])) == len(due) or state[_STOPPED] < math.inf:
                return None
            end = first + self._batching.max_size
            ready_s = min(due[first] + self._batching.max_wait_s, due[end - 1] if end <= len(due) else math.inf)
            now = self._wait_until(ready_s)
            self._open[first] = ready_s
            if now - min(self._open.values()) > self._loop.patience_s:
                self.stop()
                return None
            end = bisect.bisect_right(due, now, first + 1, min(end, len(due)))
            state[_TAKEN] = end
        return Batch(first, due[first:end], ready_s)

    def done(self, batch: Batch, end_s: float) -> None:
        del self._open[batch.first]

    def has_due(self) -> bool:
        taken, due = int(self._state[_TAKEN]), self._loop.due_s
        return taken < len(due) and due[taken] <= self.now() < self._state[_STOPPED]


class ClosedQueue(Queue):
    def __init__(self, loop: ClosedLoop, settings: QueueSettings, progress: Callable[[], object]) -> None:
        super().__init__(settings, progress)
        # Infinite while a client's request is being answered.
        self._loop, self._due_s = loop, self._state[_CLIENTS:]

    def take(self) -> Batch | None:
        loop = self._loop
        while True:
            with self:
                taken, now = int(self._state[_TAKEN]), self._wait_until(0)
                is_over = taken >= loop.most_requests or (taken >= loop.least_requests and now >= loop.seconds)
                if is_over or self._state[_STOPPED] < math.inf:
                    self.stop()
                    return None
                if batch := self._gather(taken):
                    return batch
            # Outside the lock, so that the replica which has just answered a client can take its next request.
            time.sleep(_POLL_S)

    def done(self, batch: Batch, end_s: float) -> None:
        for client in batch.clients:
            self._due_s[client] = end_s

    def has_due(self) -> bool:
        return min(self._due_s) < math.inf and self._state[_STOPPED] == math.inf

    def _gather(self, first: int) -> Batch | None:
        most = self._batching.max_size
        while True:
            waiting = sorted([(due, client) for client, due in enumerate(self._due_s) if due < math.inf])[:most]
            if not waiting:
                return None
            ready_s = min(
                waiting[0][0] + self._batching.max_wait_s, waiting[-1][0] if len(waiting) == most else math.inf
            )
            if (now := self.now()) >= ready_s:
                break
            self._wait_until(min(now + 2 * _POLL_S, ready_s))
        for _, client in waiting:
            self._due_s[client] = math.inf
        self._state[_TAKEN] = first + len(waiting)
        return Batch(first, [due for due, _ in waiting], ready_s, [client for _, client in waiting])
