"""The parent's side of several ranks: each request goes to all of them, and a fault names its rank."""

import contextlib
import hmac
import secrets
import select
import socket
import time
from collections.abc import Sequence
from typing import Any

from runner.errors import JobError
from runner.processes.channel import Channel, Message
from runner.processes.workers import Supervision, WorkerProcess
from runner.status import Status

_TICK_S = 0.5
# When one rank dies, the others' collectives fail. This long is waited to see which came first.
_BLAME_S = 1.0
# Nothing stops a rank on another node, so after a turn its threads are given this long to stop spinning.
_SETTLE_S = 0.02
_MAX_HELLO_BYTES = 4096


class Ranks:
    def __init__(self, agent: WorkerProcess, per_node: int, nodes: int, supervision: Supervision) -> None:
        """`agent` is a worker under which the ranks are started, and with which they end."""
        self._agent, self._rules = agent, supervision
        self._channels: dict[str, dict[int, Channel]] = {"work": {}, "watch": {}}
        self.nodes: dict[int, str] = {}
        # Other nodes find this one by its name, which here may resolve to loopback.
        host, interface = (socket.gethostname(), "") if nodes > 1 else ("127.0.0.1", "127.0.0.1")
        secret = secrets.token_hex(16)
        try:
            with socket.create_server((interface, 0)) as listener:
                port = listener.getsockname()[1]
                agent.call("rank.launch", per_node=per_node, nodes=nodes, host=host, port=port, secret=secret)
                self._gather(listener, secret, per_node * nodes)
        except BaseException:
            self.close()
            raise

    def call(
        self, step: str, each: Sequence[dict[str, Any]] = (), *, timed: bool = False, **shared: Any
    ) -> list[Message]:
        """`each` holds the arguments that differ between the ranks."""
        pending = dict(sorted(self._channels["work"].items()))
        for rank, channel in pending.items():
            with contextlib.suppress(ConnectionError):
                channel.send({"step": step, "arguments": shared | (each[rank] if each else {})})
        results, deadline = {}, time.monotonic() + self._rules.timeout
        while pending:
            nap = self._rules.timeout if timed and not self._rules.max_bytes else _TICK_S
            for rank, reply in self._listen(pending, min(nap, max(deadline - time.monotonic(), 0))):
                deadline = time.monotonic() + self._rules.timeout
                if reply is None or "error" in reply:
                    raise self._fault(rank, reply, pending)
                if "result" in reply:
                    results[rank] = reply["result"]
                    del pending[rank]
                elif reply["stage"]:
                    self._rules.on_stage(reply["stage"])
            if pending and time.monotonic() >= deadline:
                raise self._hang(list(pending))
            self._agent.check_memory()
            if not timed:
                self._rules.on_tick()
        return [results[rank] for rank in sorted(results)]

    def pause(self) -> None:
        time.sleep(_SETTLE_S)

    def close(self) -> None:
        for channels in self._channels.values():
            for channel in channels.values():
                channel.socket.close()
        self._agent.close()

    def _gather(self, listener: socket.socket, secret: str, count: int) -> None:
        deadline = time.monotonic() + max(self._rules.timeout, 120)
        while any(len(channels) < count for channels in self._channels.values()):
            if not self._agent.alive() or time.monotonic() > deadline:
                absent = ", ".join(str(rank) for rank in range(count) if rank not in self._channels["watch"])
                raise JobError(f"Rank {absent} did not start. See job.log.", Status.CRASHED)
            self._rules.on_tick()
            if select.select([listener], [], [], _TICK_S)[0]:
                self._greet(listener.accept()[0], secret)

    def _greet(self, connection: socket.socket, secret: str) -> None:
        """Anyone can reach the port, but only our ranks know the secret."""
        connection.settimeout(5)
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            channel = Channel(connection)
            if b"\n" in connection.recv(_MAX_HELLO_BYTES, socket.MSG_PEEK):
                hello = channel.receive() or {}
                if hmac.compare_digest(hello["secret"], secret):
                    connection.settimeout(None)
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._channels[hello["role"]][hello["rank"]] = channel
                    self.nodes[hello["rank"]] = hello["node"]
                    return
        connection.close()

    def _listen(self, channels: dict[int, Channel], seconds: float) -> list[tuple[int, Message | None]]:
        """The next message of each rank that has one, or None for a rank that is gone."""
        held = any(channel.has_message() for channel in channels.values())
        ready = select.select([channel.socket for channel in channels.values()], [], [], 0 if held else seconds)[0]
        gone = {rank for rank, channel in channels.items() if channel.socket in ready and not channel.fill()}
        heard = {rank: channel.receive() for rank, channel in channels.items() if channel.has_message()}
        return [*heard.items(), *((rank, None) for rank in gone - heard.keys())]

    def _fault(self, rank: int, reply: Message | None, pending: dict[int, Channel]) -> JobError:
        lost_a_peer = reply is not None and any(word in reply["error"].lower() for word in ("gloo", "nccl", "peer"))
        deadline, others = time.monotonic() + _BLAME_S, {other: pending[other] for other in pending if other != rank}
        while lost_a_peer and others and (left := deadline - time.monotonic()) > 0:
            if gone := [other for other, heard in self._listen(others, left) if heard is None]:
                rank, reply = gone[0], None
                break
        self.close()
        if reply is None:
            return JobError(f"Rank {rank} exited or was killed. See job.log.", Status.CRASHED)
        named = "" if reply["status"] == Status.UNSUPPORTED else f"Rank {rank}: "
        return JobError(named + reply["error"], reply["status"])

    def _hang(self, silent: list[int]) -> JobError:
        """All ranks stand still when one does. The one to blame is not waiting in a collective."""
        places = {}
        for rank in silent:
            with contextlib.suppress(ConnectionError):
                self._channels["watch"][rank].send({})
            places[rank] = dict(self._listen({rank: self._channels["watch"][rank]}, _BLAME_S)).get(rank) or {}
        self.close()
        blamed = [rank for rank in silent if not places[rank].get("waiting")] or silent
        who = ", ".join(f"{rank}" + (f" (at {places[rank]['at']})" if places[rank] else "") for rank in blamed)
        return JobError(
            f"Rank {who} made no progress for {self._rules.timeout:g} s. If it is only slow, raise launcher.timeout.",
            Status.TIMEOUT,
        )


class Alone:
    """One worker, in the form of `Ranks`."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self.nodes: dict[int, str] = {}

    def call(
        self, step: str, each: Sequence[dict[str, Any]] = (), *, timed: bool = False, **shared: Any
    ) -> list[Message]:
        self._worker.resume()
        return [self._worker.call(step, timed=timed, **shared, **(each[0] if each else {}))]

    def pause(self) -> None:
        self._worker.pause()

    def close(self) -> None:
        self._worker.close()
