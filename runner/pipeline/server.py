"""The command line of serve.py. This process speaks HTTP and holds the queue; each replica is a process of its own."""

import argparse
import asyncio
import dataclasses
import ipaddress
import logging
import os
import resource
import signal
import socket
import sys
from pathlib import Path

import msgspec
import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from runner.pipeline import replica
from runner.pipeline.command import be_quiet
from runner.pipeline.cores import share
from runner.pipeline.pool import Pool
from runner.pipeline.predictor import FOLDER
from runner.pipeline.records import ModelError
from runner.pipeline.routes import make_app
from runner.pipeline.service import KEY_VARIABLE, READY, SERVICE_FILE, Service
from runner.pipeline.settings import Settings

MAX_CONNECTIONS = 4096
MAX_HEAD_BYTES = 2**16
# Longer than a load balancer's usual 60 s, which would otherwise send requests on connections that are closing.
_KEEP_ALIVE_S = 75


def main(script: Path) -> int:
    parser = _parser()
    given = parser.parse_args()
    be_quiet()
    if given.as_replica:
        index, descriptor = given.as_replica
        if hasattr(os, "sched_setaffinity"):
            _pin(share(sorted(os.sched_getaffinity(0)), index, given.replicas))
        replica.main(descriptor, given.threads)
        return 1
    key = os.environ.pop(KEY_VARIABLE, "").strip() or None
    if key and given.no_key:
        parser.error(f"{KEY_VARIABLE} is set. Unset it, or leave --no-key out")
    try:
        settings = Settings.load(FOLDER)
        service = _service(settings, given)
        with _listen(given.host, given.port, only_here=not (key or given.no_key)) as listener:
            command = [sys.executable, *["-B"] * sys.dont_write_bytecode, str(script), f"--replicas={service.replicas}"]
            if given.threads:
                command.append(f"--threads={given.threads}")
            uvloop.run(_serve(settings, service, listener, key, command))
    except (ModelError, OSError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Serves the model over HTTP. README.md has the routes.")
    add = parser.add_argument
    add("--host", default="127.0.0.1", help=f"any address but loopback needs a key in {KEY_VARIABLE}, or --no-key")
    add("--port", type=int, default=8000, help="0 takes a free one")
    add("--no-key", action="store_true", help="let anyone who can reach --host use the model")
    add("--as-replica", nargs=2, type=int, help=argparse.SUPPRESS)
    add = parser.add_argument_group("in place of what was measured").add_argument
    add("--replicas", type=int, metavar="N", help="processes, which share out the cores")
    add("--threads", type=int, metavar="N", help="for each replica")
    add("--max-batch-size", type=int, metavar="N")
    add("--max-p95-ms", type=float, metavar="MS", help="under overload, refuse what would take longer")
    return parser


def _service(settings: Settings, given: argparse.Namespace) -> Service:
    try:
        service = msgspec.json.decode((FOLDER / SERVICE_FILE).read_bytes(), type=Service)
    except msgspec.DecodeError as error:
        raise ValueError(f"{FOLDER / SERVICE_FILE} cannot be read ({error}). Mend it.") from error
    changes = {name: getattr(given, name) for name in ("replicas", "max_batch_size", "max_p95_ms")}
    service = dataclasses.replace(service, **{name: value for name, value in changes.items() if value is not None})
    numbers = (service.replicas, service.max_batch_size, service.max_p95_ms, given.threads)
    if not all(number is None or number > 0 for number in numbers):
        raise ValueError("The replicas, threads, batch size and limit on time must be above 0.")
    if settings.generation and service.max_batch_size > 1:
        raise ValueError("Prompts are not gathered into batches. Leave --max-batch-size out.")
    return service


def _listen(host: str, port: int, *, only_here: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if only_here and not ipaddress.ip_address(address[0]).is_loopback:
            raise ValueError(f"Other machines can reach {host}. Put a key in {KEY_VARIABLE}, or add --no-key.")
        return socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port.") from error


def _pin(cores: list[int]) -> None:
    """Importing numpy has started threads already."""
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


class _Http(HttpToolsProtocol):
    """uvicorn's fast parser would keep a request's headers, however long they grow."""

    # None outside a request's head.
    _head_bytes: int | None = None

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("The headers are too long.")


async def _serve(
    settings: Settings, service: Service, listener: socket.socket, key: str | None, command: list[str]
) -> None:
    """Returns after SIGTERM or Ctrl-C, once what was accepted has been answered."""
    _allow_files(2 * MAX_CONNECTIONS)
    # Its complaints about a form quote the form.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    # uvicorn raises the signal again after it has stopped, which would end this process before its replicas.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, stack: None)
    pool = Pool(service, has_texts=settings.reader.kind == "texts")
    config = uvicorn.Config(
        make_app(settings, service.model, pool, key),
        http=_Http,
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=_KEEP_ALIVE_S,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    announcing = asyncio.create_task(_announce(pool, listener))
    keepers = [
        asyncio.create_task(pool.keep_replica([*command, "--as-replica", str(index)]))
        for index in range(service.replicas)
    ]
    ended, _ = await asyncio.wait([serving, *keepers], return_when=asyncio.FIRST_COMPLETED)
    server.should_exit = True
    await serving
    for task in (announcing, *keepers):
        task.cancel()
    await asyncio.gather(*keepers, return_exceptions=True)
    for task in ended:
        task.result()


async def _announce(pool: Pool, listener: socket.socket) -> None:
    await pool.all_loaded.wait()
    host, port = listener.getsockname()[:2]
    print(f"{READY} http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)


def _allow_files(count: int) -> None:
    """Each connection is an open file, and the usual limit on those is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(count, hard)), hard))
