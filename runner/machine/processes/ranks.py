"""The parent's side of several ranks: each request goes to all of them, and a fault names its rank."""

import contextlib
import hmac
import secrets
import select
import socket
import time
from collections.abc import Sequence
from typing import TypeVar

from runner.errors import JobError
from runner.machine.processes.channel import Channel
from runner.machine.processes.failures import Failure
from runner.machine.processes.rank_child import Hello, LaunchRanks, Position
from runner.machine.processes.requests import Envelope, Reply, Request
from runner.machine.processes.workers import WorkerGroup, WorkerProcess
from runner.status import Status

R = TypeVar("R")

_TICK_S = 0.5
# When one rank dies, the others' collectives fail. We wait this long to see which failure came first.
_BLAME_S = 1.0
# Nothing stops a rank on another node, so after a turn its threads are given this long to stop spinning.
_SETTLE_S = 0.02
_MAX_HELLO_BYTES = 4096


class Ranks:
    def __init__(
        self, agent: WorkerProcess, per_node: int, nodes: int, group: WorkerGroup, setup: Sequence[Request[None]]
    ) -> None:
        """`agent` is a worker under which the ranks are started, and with which they end. Each first runs `setup`."""
        self._agent, self._group = agent, group
        self._work: dict[int, Channel] = {}
        self._watch: dict[int, Channel] = {}
        self.nodes: dict[int, str] = {}
        # Other nodes find this one by its name, which here may resolve to loopback.
        host, interface = (socket.gethostname(), "") if nodes > 1 else ("127.0.0.1", "127.0.0.1")
        secret = secrets.token_hex(16)
        try:
            with socket.create_server((interface, 0)) as listener:
                agent.call(LaunchRanks(per_node, nodes, host, listener.getsockname()[1], secret))
                self._accept_all(listener, secret, per_node * nodes)
            for request in setup:
                self.call_each([request] * len(self._work))
        except BaseException:
            self.close()
            raise

    def call_each(self, requests: Sequence[Request[R]]) -> list[R]:
        """The requests and the results are in the order of the ranks."""
        pending, timed = dict(sorted(self._work.items())), requests[0].timed
        for rank, channel in pending.items():
            with contextlib.suppress(ConnectionError):
                channel.send(Envelope.of(requests[rank]))
        results, deadline = {}, time.monotonic() + self._group.timeout
        while pending:
            poll_s = self._group.timeout if timed and not self._group.max_bytes else _TICK_S
            for rank, reply in _listen(pending, Reply, min(poll_s, max(deadline - time.monotonic(), 0))).items():
                deadline = time.monotonic() + self._group.timeout
                if reply is None or reply.failure:
                    raise self._error(rank, reply.failure if reply else None, pending)
                if reply.final:
                    results[rank] = reply.result_of(requests[rank])
                    del pending[rank]
                elif reply.stage:
                    self._group.on_stage(reply.stage)
            if pending and time.monotonic() >= deadline:
                raise self._timeout_error(list(pending))
            self._agent.check_memory()
            if not timed:
                self._group.on_tick()
        return [results[rank] for rank in sorted(results)]

    def pause(self) -> None:
        time.sleep(_SETTLE_S)

    def close(self) -> None:
        for channel in (*self._work.values(), *self._watch.values()):
            channel.socket.close()
        self._agent.close()

    def _accept_all(self, listener: socket.socket, secret: str, count: int) -> None:
        deadline = time.monotonic() + max(self._group.timeout, 120)
        while len(self._work) < count or len(self._watch) < count:
            if not self._agent.alive() or time.monotonic() > deadline:
                absent = ", ".join(str(rank) for rank in range(count) if rank not in self._watch)
                raise JobError(f"Rank {absent} did not start. See job.log.", Status.CRASHED)
            self._group.on_tick()
            if select.select([listener], [], [], _TICK_S)[0]:
                self._accept(listener.accept()[0], secret)

    def _accept(self, connection: socket.socket, secret: str) -> None:
        """Anyone can reach the port, but only our ranks know the secret."""
        connection.settimeout(5)
        with contextlib.suppress(OSError, ValueError, TypeError):
            channel = Channel(connection)
            hello = channel.receive(Hello) if b"\n" in connection.recv(_MAX_HELLO_BYTES, socket.MSG_PEEK) else None
            if isinstance(hello, Hello) and hmac.compare_digest(hello.secret, secret):
                connection.settimeout(None)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                (self._watch if hello.watch else self._work)[hello.rank] = channel
                self.nodes[hello.rank] = hello.node
                return
        connection.close()

    def _error(self, rank: int, failure: Failure | None, pending: dict[int, Channel]) -> JobError:
        """Without a `failure`, the rank has died."""
        lost_a_peer = failure and any(word in failure.message.lower() for word in ("gloo", "nccl", "peer"))
        deadline = time.monotonic() + _BLAME_S
        others = {other: channel for other, channel in pending.items() if other != rank}
        while lost_a_peer and others and (left := deadline - time.monotonic()) > 0:
            if gone := [other for other, reply in _listen(others, Reply, left).items() if reply is None]:
                rank, failure = gone[0], None
                break
        self.close()
        if failure is None:
            return JobError(f"Rank {rank} exited or was killed. See job.log.", Status.CRASHED)
        named = "" if failure.status == Status.UNSUPPORTED else f"Rank {rank}: "
        return JobError(named + failure.message, failure.status)

    def _timeout_error(self, silent: list[int]) -> JobError:
        """All ranks stand still when one does. The one to blame is not waiting in a collective."""
        positions: dict[int, Position | None] = {}
        for rank in silent:
            with contextlib.suppress(ConnectionError):
                self._watch[rank].send("Where are you?")
            positions[rank] = _listen({rank: self._watch[rank]}, Position, _BLAME_S).get(rank)
        self.close()
        blamed = {rank: at for rank, at in positions.items() if not (at and at.waits_for_others)} or positions
        who = ", ".join(f"{rank} (at {at.file_and_line})" if at else str(rank) for rank, at in blamed.items())
        return JobError(
            f"Rank {who} made no progress for {self._group.timeout:g} s. If it is only slow, raise launcher.timeout.",
            Status.TIMEOUT,
        )


def _listen(channels: dict[int, Channel], kind: type[R], seconds: float) -> dict[int, R | None]:
    """The next message of each rank that has one, or None for a rank that is gone."""
    held = any(channel.has_message() for channel in channels.values())
    ready = select.select([channel.socket for channel in channels.values()], [], [], 0 if held else seconds)[0]
    gone = [rank for rank, channel in channels.items() if channel.socket in ready and not channel.fill()]
    heard = {rank: channel.receive(kind) for rank, channel in channels.items() if channel.has_message()}
    return heard | {rank: None for rank in gone if rank not in heard}
