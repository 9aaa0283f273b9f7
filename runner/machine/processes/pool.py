"""Starts workers. Each library is imported once a sweep, in a server from which clean workers are forked."""

import contextlib
import os
import socket
import subprocess
import sys
from dataclasses import dataclass

from runner.errors import JobError
from runner.files import writing
from runner.machine.processes.channel import Channel
from runner.machine.processes.child import FORK, SPAWN, boot_command
from runner.machine.processes.requests import Envelope, Imports, Preload, Reply, Serve
from runner.machine.processes.workers import WorkerGroup, WorkerProcess
from runner.status import Status

_MAX_SERVERS = 12


@dataclass(frozen=True)
class Interpreter:
    """Libraries read their variables as they are imported, so each environment has servers of its own."""

    path: str
    env: tuple[tuple[str, str], ...]


def interpreter(python: str | None, group: WorkerGroup) -> Interpreter:
    return Interpreter(python or sys.executable, tuple(sorted(group.env.items())))


@dataclass
class _Root:
    process: subprocess.Popen[bytes]
    control: socket.socket

    def close(self) -> None:
        self.control.close()
        self.process.kill()
        self.process.wait()


class Pool:
    def __init__(self) -> None:
        self._roots: dict[Interpreter, _Root] = {}
        # Least recently used first.
        self._servers: dict[tuple[Interpreter, Imports], WorkerProcess] = {}

    def start(self, imports: Imports, group: WorkerGroup, *, python: str | None, fork: bool) -> WorkerProcess:
        server = self.server(interpreter(python, group), imports if fork else (), group)
        return _preloaded(_start_from(server, FORK if fork else SPAWN, group), imports)

    def root_ids(self) -> list[int]:
        return [root.process.pid for root in self._roots.values()]

    def close(self) -> None:
        for key in sorted(self._servers, key=lambda key: -len(key[1])):
            self._servers.pop(key).close()
        while self._roots:
            self._roots.popitem()[1].close()

    def server(self, python: Interpreter, imports: Imports, group: WorkerGroup) -> socket.socket:
        if not imports:
            return self._root(python, group)
        # The parent comes first: if it has died, so has this one.
        parent = self.server(python, imports[:-1], group)
        server = self._servers.pop((python, imports), None)
        if server is not None and not server.alive():
            server.close()
            server = None
        if server is None:
            self._evict(python, imports)
            server = _preloaded(_start_from(parent, FORK, group), imports)
            server.call(Serve())
            server.release()
        self._servers[python, imports] = server
        return server.channel.socket

    def _evict(self, python: Interpreter, imports: Imports) -> None:
        """A sweep over many architectures would otherwise keep a server for each."""
        # A server from which another was forked must stay.
        needed = {
            (owner, chain[:length])
            for owner, chain in (*self._servers, (python, imports))
            for length in range(len(chain))
        }
        spare = [key for key in self._servers if key not in needed]
        if len(spare) >= _MAX_SERVERS:
            self._servers.pop(spare[0]).close()

    def _root(self, python: Interpreter, group: WorkerGroup) -> socket.socket:
        if python in self._roots and self._roots[python].process.poll() is not None:
            self._roots.pop(python).close()
        if python not in self._roots:
            self._roots[python] = _start_root(python, group)
        return self._roots[python].control


def _start_root(python: Interpreter, group: WorkerGroup) -> _Root:
    ours, theirs = socket.socketpair()
    with writing(group.log):
        log = group.log.open("ab")
    with theirs, log:
        # Its own session, so that Ctrl-C reaches only the parent.
        process = subprocess.Popen(
            boot_command(python.path, theirs.fileno()),
            env=os.environ | dict(python.env),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    root, channel = _Root(process, ours), Channel(ours)
    ours.settimeout(max(group.timeout, 60))
    with contextlib.suppress(OSError):
        channel.send(Envelope.of(Serve()))
        if channel.receive(Reply):
            return root
    root.close()
    raise JobError(f"A worker could not start in {python.path}. See job.log.", Status.CRASHED)


def _start_from(server: socket.socket, how: bytes, group: WorkerGroup) -> WorkerProcess:
    connection, their_connection = socket.socketpair()
    lifeline, their_lifeline = socket.socketpair()
    with writing(group.log):
        log = os.open(group.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    # If the server has just died, nobody answers on the lifeline, and that is reported.
    with their_connection, their_lifeline, contextlib.suppress(OSError):
        socket.send_fds(server, [how], [their_connection.fileno(), their_lifeline.fileno(), log])
    os.close(log)
    return WorkerProcess(connection, lifeline, group)


def _preloaded(worker: WorkerProcess, imports: Imports) -> WorkerProcess:
    """A forked worker has its server's modules already. But the server may have had to spawn it."""
    try:
        worker.call(Preload.of(imports))
    except BaseException:
        worker.close()
        raise
    return worker
