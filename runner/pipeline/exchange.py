"""One request to the model, with the limits that hold on every route."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from prometheus_client import Counter, Histogram
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from runner.pipeline.pool import HUNG_UP, Pool, Task
from runner.pipeline.wire import Result, Writing

T = TypeVar("T")

MAX_RECORDS = 2048
MAX_BODY_BYTES = 32 * 2**20
# Of all open requests together.
MAX_HELD_BYTES = 512 * 2**20
MAX_UPLOAD_S = 60
_FILE_FIELDS = ("image", "audio")

_REQUESTS = Counter("serve_requests", "Requests to the model", ["route", "status"])
_SECONDS = Histogram(
    "serve_response_seconds",
    "The time of the requests that were answered",
    buckets=[step * 10**power for power in range(-3, 2) for step in (1, 2, 5)],
)


@dataclass
class Exchange:
    request: Request
    pool: Pool
    body: bytearray = field(default_factory=bytearray)
    tasks: list[Task] = field(default_factory=list)

    def json(self) -> Any:
        try:
            return msgspec.json.decode(self.body.removeprefix(b"\xef\xbb\xbf"))
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The body is not JSON in UTF-8 ({error}).") from None

    async def results(self, records: Sequence[object], writing: Writing) -> list[Result]:
        """Without `writing.stream`."""
        self._submit(records, writing)
        events = [await task.events.get() for task in self.tasks]
        return [event for event in events if isinstance(event, Result)]

    async def stream(self, record: object, writing: Writing, wording: Callable[[str | Result], bytes]) -> Response:
        """Server-sent events: the text's pieces, and then its result. It begins once the record is known to be good."""
        self._submit([record], writing)
        events = self.tasks[0].events
        if isinstance(first := await events.get(), Result):
            answered(first)

        async def lines(event: str | Result) -> AsyncIterator[bytes]:
            while isinstance(event, str):
                yield wording(event)
                event = await events.get()
            yield wording(event) if event.status == 200 else as_event(_error(event.status, f"Record: {event.error}"))

        return StreamingResponse(lines(first), media_type="text/event-stream", headers={"Cache-Control": "no-cache"})

    def _submit(self, records: Sequence[object], writing: Writing) -> None:
        if len(records) > MAX_RECORDS:
            raise HTTPException(413, f"A request holds at most {MAX_RECORDS:,} records. Split it.")
        try:
            encoded = [msgspec.msgpack.encode(_without_paths(record)) for record in records]
        except (OverflowError, RecursionError):
            raise HTTPException(400, "A record has a number beyond 64 bits, or is nested too deeply.") from None
        if (tasks := self.pool.submit(encoded, writing)) is None:
            raise _busy()
        self.tasks = tasks


class Endpoint:
    """The ASGI application of one route."""

    # The bytes of the bodies that all routes hold.
    _held = 0

    def __init__(self, handler: Callable[[Exchange], Awaitable[Response]], pool: Pool) -> None:
        self._handler, self._pool = handler, pool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, exchange = time.perf_counter(), Exchange(Request(scope, receive), self._pool)
        hang_up = None
        try:
            try:
                await self._read(exchange)
                # After the body, all that can come is the end of the connection.
                hang_up = asyncio.ensure_future(receive())
                hang_up.add_done_callback(lambda _: self._pool.withdraw(exchange.tasks))
                response = await self._handler(exchange)
            except HTTPException as error:
                response = refusal(exchange.request, error)
            await response(scope, receive, send)
        finally:
            Endpoint._held -= len(exchange.body)
            if hang_up:
                hang_up.cancel()
        _REQUESTS.labels(scope["path"], response.status_code).inc()
        if response.status_code == 200:
            _SECONDS.observe(time.perf_counter() - began)

    async def _read(self, exchange: Exchange) -> None:
        promised = int(exchange.request.headers.get("content-length", 0))
        try:
            async with asyncio.timeout(MAX_UPLOAD_S):
                async for chunk in exchange.request.stream():
                    exchange.body += chunk
                    Endpoint._held += len(chunk)
                    if max(promised, len(exchange.body)) > MAX_BODY_BYTES:
                        raise HTTPException(413, f"The body is beyond the limit of {MAX_BODY_BYTES // 2**20} MiB.")
                    if Endpoint._held > MAX_HELD_BYTES:
                        raise _busy()
        except TimeoutError:
            raise HTTPException(408, f"The body took longer than {MAX_UPLOAD_S} s to arrive.") from None
        except ClientDisconnect:
            raise HTTPException(HUNG_UP, "The client has hung up.") from None


def answered(result: Result, name: str = "Record") -> Result:
    """Raises HTTPException if it has no answer."""
    if result.status != 200:
        raise HTTPException(result.status, f"{name}: {result.error}")
    return result


def checked(given: object, kind: type[T], *, from_text: bool = False) -> T:
    """Raises HTTPException. The values of a query or a form come `from_text`."""
    try:
        return msgspec.convert(given, kind, strict=not from_text)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"This server cannot take the request: {error}.") from None


def as_json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def as_event(content: object) -> bytes:
    return b"data: " + msgspec.json.encode(content) + b"\n\n"


def refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return as_json(_error(error.status_code, error.detail), error.status_code, error.headers)


def _error(status: int, message: str) -> dict[str, Any]:
    """In OpenAI's form."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "code": status}}


def _busy() -> HTTPException:
    return HTTPException(503, "The server cannot answer in time. Try again later.", {"Retry-After": "1"})


def _without_paths(record: object) -> object:
    """A reader takes a string in these fields for a file's name, so it never gets one from a request."""
    if not isinstance(record, dict):
        return record
    return record | {name: _content(record[name]) for name in _FILE_FIELDS if name in record}


def _content(given: object) -> bytes:
    """Empty for what is not base64, which the reader then refuses."""
    if isinstance(given, bytes):
        return given
    if not isinstance(given, str):
        return b""
    try:
        return base64.b64decode("".join(given.rpartition(";base64,")[2].split()), validate=True)
    except ValueError:
        return b""
