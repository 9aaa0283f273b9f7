"""Requests to a worker that starts a folder's serve.py, and is its client under load."""

import base64
import collections
import http.client
import json
import os
import re
import secrets
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from runner.codec import JsonObject
from runner.errors import JobError
from runner.job.shipping.script import SERVER_FILE
from runner.job.worker.answering import Answerer, Tokens
from runner.job.worker.timing import Usage
from runner.machine import process_tree
from runner.machine.cores import Placement, pin
from runner.machine.gpus import Gpus
from runner.machine.processes.requests import Request, WorkerState
from runner.machine.processes.server import Server
from runner.pipeline.service import KEY_VARIABLE, READY

_START_S = 600


class _Reply(NamedTuple):
    example: int
    # The body, or each event of a stream and when it arrived. They are parsed off the clock.
    parts: list[bytes]
    marks: list[float]

    @property
    def size_bytes(self) -> int:
        return 500 + sum(100 + len(part) for part in self.parts)

    def parsed(self) -> JsonObject:
        *pieces, last = (json.loads(part.removeprefix(b"data: ")) for part in self.parts)
        if "error" in last:
            raise JobError(f"{SERVER_FILE} has failed: {last['error']['message']}")
        return last | {"text": "".join(piece["text"] for piece in (*pieces, last))} if self.marks else last


class _Client(Answerer):
    """The standard library's client is the lightest, and it shares the cores with the server."""

    def __init__(self, server: Server, port: int, key: str, path: str, records: list[JsonObject]) -> None:
        super().__init__(len(records))
        self._server, self._port, self._path, self._records = server, port, path, records
        self._headers = {"Authorization": f"Bearer {key}"}
        self._idle: collections.deque[http.client.HTTPConnection] = collections.deque()

    def answer(self, examples: list[int]) -> _Reply:
        [example] = examples
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = http.client.HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request("POST", self._path, _body(self._records[example]), self._headers)
            reply = self._read(example, connection.getresponse())
        except (OSError, http.client.HTTPException):
            self._server.must_run(0.5)
            raise
        self._idle.append(connection)
        return reply

    def finish(self, answer: _Reply) -> Tokens | None:
        tokens = Tokens(answer.marks, [answer.parsed()["new_tokens"]]) if answer.marks else None
        self._keep(answer)
        return tokens

    def hang_up(self) -> None:
        """The server would close an idle connection in the midst of a later run."""
        while self._idle:
            self._idle.pop().close()

    def _read(self, example: int, response: http.client.HTTPResponse) -> _Reply:
        if response.status != 200:
            raise JobError(f"{SERVER_FILE} answered {response.status}: {response.read().decode()[:200]}")
        if not response.chunked:
            return _Reply(example, [response.read()], [])
        events = [(line, time.perf_counter()) for line in response if line.strip()]
        return _Reply(example, [line for line, _ in events], [arrived for _, arrived in events])


def _body(record: JsonObject) -> bytes:
    files = {name: Path(record[name]).read_bytes() for name in ("image", "audio") if name in record}
    return json.dumps(record | {name: base64.b64encode(content).decode() for name, content in files.items()}).encode()


@dataclass
class _Running:
    """In the place of a LoadedModel."""

    answerer: _Client
    servers: list[int]
    cores: list[int]
    gpus: Gpus
    session = None

    def compiled_more(self) -> bool:
        return False

    def usage(self) -> Usage:
        return Usage(0, process_tree.peak_bytes(self.servers), self.gpus.used_bytes(self.servers) or 0, 0.0)


@dataclass(frozen=True)
class StartServer(Request[None]):
    folder: Path
    arguments: list[str]
    variables: dict[str, str]
    placement: Placement
    # With its query.
    path: str
    records: list[JsonObject]

    def run(self, worker: WorkerState) -> None:
        pin(self.placement.cores)
        key, printed = secrets.token_hex(), ""
        command = [sys.executable, "-B", str(self.folder / SERVER_FILE), "--port=0", *self.arguments]
        server = Server(command, os.environ | self.variables | {KEY_VARIABLE: key})
        worker.closing.callback(server.stop)

        def port() -> int:
            nonlocal printed
            server.must_run()
            printed += server.new_output()
            return int(found[1]) if (found := re.search(rf"{READY} \S+:(\d+)\n", printed)) else 0

        server.wait_until(lambda: bool(port()), _START_S, worker.progress)
        client = _Client(server, port(), key, self.path, self.records)
        worker.kept = _Running(client, server.process_ids(), self.placement.cores, Gpus(self.placement.gpu_uuids))


@dataclass(frozen=True)
class HangUp(Request[None]):
    def run(self, worker: WorkerState) -> None:
        worker.kept.answerer.hang_up()


@dataclass(frozen=True)
class HandOverAnswers(Request[list[tuple[int, JsonObject]]]):
    """Each with the number of its record. They are spread evenly over all runs."""

    most: int

    def run(self, worker: WorkerState) -> list[tuple[int, JsonObject]]:
        kept: list[_Reply] = worker.kept.answerer.kept
        return [(reply.example, reply.parsed()) for reply in kept[:: len(kept) // self.most + 1]]
