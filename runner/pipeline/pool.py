"""The server's one queue, and the replicas that take their batches from it. One that dies is replaced."""

import asyncio
import contextlib
import itertools
import socket
import sys
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
from prometheus_client import Counter, Gauge, Histogram

from runner.pipeline.admission import Admission
from runner.pipeline.records import ModelError
from runner.pipeline.service import Service
from runner.pipeline.wire import LENGTH, Call, Cancel, Done, Loaded, Piece, Result, Writing, frame

HUNG_UP = 499
# Texts share a batch if the longer has at most this many times the bytes of the shorter, and so many more.
_ALIKE, _ALIKE_BYTES = 1.2, 16
# A batch's mates are sought among this many batches' worth of the queue.
_SOUGHT = 8
_DECODER = msgspec.msgpack.Decoder(Loaded | Piece | Done)

_WAITING = Gauge("serve_waiting_records", "Records in the queue")
_READY = Gauge("serve_ready_replicas", "Replicas that can answer")
_DEATHS = Counter("serve_replica_deaths", "Replicas that died, and were replaced")
_BATCHES = Histogram("serve_batch_size", "Records in a call", buckets=[2**power for power in range(8)])


@dataclass(eq=False)
class Task:
    """One record. Its `events` are any pieces of its text, and then its result."""

    record: bytes
    writing: Writing
    arrived: float
    events: asyncio.Queue[str | Result] = field(default_factory=asyncio.Queue)
    is_over: bool = False
    has_streamed: bool = False
    # A replica has died on it, or on another record of its batch. It gets one more try, alone.
    is_suspect: bool = False

    def end(self, result: Result) -> None:
        if not self.is_over:
            self.is_over = True
            self.events.put_nowait(result)


@dataclass(eq=False)
class _Replica:
    writer: asyncio.StreamWriter
    slots: int
    # By their number: when each began, and its records.
    calls: dict[int, tuple[float, list[Task]]] = field(default_factory=dict)


class Pool:
    def __init__(self, service: Service, *, has_texts: bool) -> None:
        self._service, self._admission, self._has_texts = service, Admission(service.max_p95_ms), has_texts
        self._waiting: OrderedDict[Task, None] = OrderedDict()
        self._replicas: list[_Replica] = []
        self._running, self._numbers = 0, itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self.all_loaded = asyncio.Event()
        _WAITING.set_function(lambda: len(self._waiting))
        _READY.set_function(lambda: len(self._replicas))

    @property
    def can_answer(self) -> bool:
        return bool(self._replicas)

    def submit(self, records: Sequence[bytes], writing: Writing) -> list[Task] | None:
        """None if they would wait too long."""
        now, slots = time.monotonic(), sum(replica.slots for replica in self._replicas)
        if not self._admission.admits(now, len(records), len(self._waiting) + self._running, slots):
            return None
        tasks = [Task(record, writing, now) for record in records]
        self._waiting.update(dict.fromkeys(tasks))
        self._dispatch()
        return tasks

    def withdraw(self, tasks: Iterable[Task]) -> None:
        """Frees the places of those that have no result yet."""
        if not (unanswered := [task for task in tasks if not task.is_over]):
            return
        for task in unanswered:
            self._waiting.pop(task, None)
            task.end(Result(status=HUNG_UP, error="its client has hung up."))
        for replica in self._replicas:
            for number, (_, batch) in replica.calls.items():
                if batch[0] in unanswered and not replica.writer.is_closing():
                    replica.writer.write(frame(Cancel(number)))

    async def keep_replica(self, command: Sequence[str]) -> None:
        """Runs until it is cancelled. `command` gets a socket's descriptor. Raises ModelError if it cannot load."""
        try:
            while True:
                code = await self._run_replica(command)
                _DEATHS.inc()
                print(f"A replica has died with exit code {code}. Starting another.", file=sys.stderr, flush=True)
        finally:
            self._fail_what_nobody_can_answer()

    async def _run_replica(self, command: Sequence[str]) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, which Ctrl-C does not reach.
            process = await asyncio.create_subprocess_exec(
                *command, str(theirs.fileno()), pass_fds=[theirs.fileno()], start_new_session=True
            )
        reader, writer = await asyncio.open_connection(sock=ours)
        try:
            loaded = await _receive(reader)
            if not isinstance(loaded, Loaded):
                raise ModelError("A replica has died while it loaded. It may have run out of memory.")
            if loaded.error:
                raise ModelError(loaded.error)
            await self._listen(_Replica(writer, loaded.slots), reader)
            return await process.wait()
        finally:
            writer.close()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _listen(self, replica: _Replica, reader: asyncio.StreamReader) -> None:
        self._replicas.append(replica)
        if len(self._replicas) == self._service.replicas:
            self.all_loaded.set()
        try:
            self._dispatch()
            while message := await _receive(reader):
                if isinstance(message, Piece):
                    [task] = replica.calls[message.number][1]
                    task.has_streamed = True
                    task.events.put_nowait(message.text)
                elif isinstance(message, Done):
                    self._finish(replica, message)
        finally:
            self._replicas.remove(replica)
            self._try_again([task for _, batch in replica.calls.values() for task in batch])

    def _finish(self, replica: _Replica, done: Done) -> None:
        began, batch = replica.calls.pop(done.number)
        self._running -= len(batch)
        self._dispatch()
        for task, result in zip(batch, done.results, strict=True):
            task.end(result)
        # After the answers have gone out.
        asyncio.get_running_loop().call_soon(self._admission.note_call, time.monotonic() - began, len(batch))

    def _try_again(self, tasks: list[Task]) -> None:
        self._running -= len(tasks)
        for task in reversed(tasks):
            if task.is_suspect or task.has_streamed:
                task.end(Result(status=500, error="the model's process has died on it."))
            elif not task.is_over:
                task.is_suspect = True
                self._waiting[task] = None
                self._waiting.move_to_end(task, last=False)
        self._dispatch()

    def _fail_what_nobody_can_answer(self) -> None:
        while self._waiting and not self._replicas:
            self._waiting.popitem()[0].end(Result(status=503, error="the server is stopping."))

    def _dispatch(self) -> None:
        if self._timer:
            self._timer.cancel()
        most = self._service.max_batch_size
        while self._waiting:
            free = [one for one in self._replicas if len(one.calls) < one.slots and not one.writer.is_closing()]
            if not free:
                return
            first = next(iter(self._waiting))
            left_s = first.arrived + self._service.max_wait_ms / 1e3 - time.monotonic()
            if left_s > 0 and len(self._waiting) < most:
                self._timer = asyncio.get_running_loop().call_later(left_s, self._dispatch)
                return
            batch = [first] if first.is_suspect else self._batch_of(first, most)
            for task in batch:
                del self._waiting[task]
            self._call(min(free, key=lambda replica: len(replica.calls)), batch)

    def _batch_of(self, first: Task, most: int) -> list[Task]:
        """Texts of like length. Short ones would be padded to a long one, and the queue would grow meanwhile."""
        near = itertools.islice(self._waiting, _SOUGHT * most)
        return list(itertools.islice((task for task in near if not self._has_texts or _is_alike(first, task)), most))

    def _call(self, replica: _Replica, batch: list[Task]) -> None:
        number = next(self._numbers)
        replica.calls[number] = time.monotonic(), batch
        self._running += len(batch)
        replica.writer.write(frame(Call(number, [task.record for task in batch], batch[0].writing)))
        _BATCHES.observe(len(batch))


def _is_alike(one: Task, other: Task) -> bool:
    shorter, longer = sorted((len(one.record), len(other.record)))
    return longer <= _ALIKE * shorter + _ALIKE_BYTES


async def _receive(reader: asyncio.StreamReader) -> Loaded | Piece | Done | None:
    """None once the replica has died."""
    try:
        length = await reader.readexactly(LENGTH.size)
        return _DECODER.decode(await reader.readexactly(*LENGTH.unpack(length)))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None
