"""Requests to an engine's server, and a generation that is made of one streamed request for each row."""

import contextlib
import json
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx
import numpy as np

from runner.codec import JsonObject
from runner.errors import JobError
from runner.machine.processes.server import Server
from runner.models.checks.continuations import Piece
from runner.models.decoding import Generation
from runner.status import Status

T = TypeVar("T")
_REMEDIES = {
    401: "Put its key in an environment variable, and name that with backend.api_key_env.",
    403: "Check the key that backend.api_key_env names.",
    404: "Check that backend.url ends in /v1, and check backend.served_model.",
    429: "It limits its rate, so a timing would measure that. Lift the limit, or use a smaller batch.",
}


class Refused(JobError):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Stream:
    """One row's answer."""

    # The reading of time.perf_counter as each piece with content arrived.
    marks: list[float] = field(default_factory=list)
    new_tokens: int = 0
    pieces: list[Piece] = field(default_factory=list)


class Client:
    """It follows no redirect and uses no proxy, so it contacts nothing but `url`."""

    def __init__(self, url: str, timeout: float, *, key: str | None = None, socket: str | None = None) -> None:
        # Set for a server that we started, so that its death is reported with its last words.
        self.server: Server | None = None
        self._url, self._timeout, self._key = url.rstrip("/"), timeout, key
        # llama-server closes a connection after a stream without saying so. Only TLS makes a new one costly.
        secure = url.startswith("https")
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None if secure else 0)
        transport = httpx.HTTPTransport(secure and ssl.create_default_context(), limits=limits, uds=socket)
        headers = {"Accept-Encoding": "identity"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        self._client = httpx.Client(transport=transport, timeout=timeout, headers=headers, trust_env=False)

    def clean(self, text: str) -> str:
        return text.replace(self._key, "[the key]") if self._key else text

    def status(self, path: str) -> int | None:
        """None if nothing answers."""
        try:
            return self._client.get(f"{self._url}/{path}", timeout=5).status_code
        except httpx.TransportError:
            return None

    def ask(self, path: str, body: JsonObject | None = None) -> JsonObject:
        with self._response(path, body) as response:
            return self._parsed(response.read().decode(errors="replace"))

    def events(self, path: str, body: JsonObject) -> Iterator[tuple[float, JsonObject]]:
        """Each event of a stream, and when it arrived."""
        with self._response(path, body) as response:
            if "event-stream" not in response.headers.get("content-type", ""):
                raise JobError("The server does not stream, so its first token cannot be timed. Check backend.url.")
            rest, heard = b"", time.perf_counter()
            # By bytes, since a text's own line separators, such as U+2028, do not end an event.
            for chunk in response.iter_bytes():
                arrived = time.perf_counter()
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                        heard = arrived
                        yield arrived, self._parsed(data.decode(errors="replace"))
                # Comments such as `: ping` keep the connection from timing out.
                if arrived - heard > self._timeout:
                    raise httpx.ReadTimeout("only comments")

    def cut_short(self, cause: str = "it ended before its last event") -> JobError:
        self._check_server_is_alive()
        return JobError(f"The server's answer was cut short: {cause}. See its log, and any proxy before it.")

    @contextlib.contextmanager
    def _response(self, path: str, body: JsonObject | None) -> Iterator[httpx.Response]:
        try:
            with self._client.stream("GET" if body is None else "POST", f"{self._url}/{path}", json=body) as response:
                if (code := response.status_code) != httpx.codes.OK:
                    said = self._quoted(response.read().decode(errors="replace"))
                    remedy = _REMEDIES.get(code, "See the server's log.")
                    if response.is_redirect:
                        remedy = "Redirects are not followed: give the final address as backend.url."
                    self._check_server_is_alive(0)
                    raise Refused(f"The server answered /{path} with HTTP {code} ({said}). {remedy}", code)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            self._check_server_is_alive()
            raise JobError(f"The server cannot be reached ({error}). Start it, or check backend.url.") from None
        except httpx.TimeoutException:
            self._check_server_is_alive(0)
            message = f"The server stalled: no part of its answer came for {self._timeout:g} s."
            raise JobError(f"{message} If it is only slow, raise backend.timeout.", Status.TIMEOUT) from None
        except httpx.HTTPError as error:
            raise self.cut_short(self._quoted(str(error))) from None

    def _check_server_is_alive(self, patience: float = 0.5) -> None:
        if self.server:
            self.server.must_run(patience)
            self.server.new_output()

    def _parsed(self, text: str) -> JsonObject:
        try:
            event = json.loads(text)
        except ValueError:
            event = None
        if not isinstance(event, dict):
            raise JobError(f"The server sent {self._quoted(text)!r}, which is not a JSON object. Check backend.url.")
        if event.get("error"):
            message = f"The server reported an error in its answer ({self._quoted(text)}). See its log."
            # TGI checks a request's fields only after it has begun the stream.
            raise Refused(message, 422) if "Input validation error" in text else JobError(message)
        return event

    def _quoted(self, text: str) -> str:
        return " ".join(self.clean(text).split())[:200]


class Rows:
    """Runs a batch's rows as concurrent requests, so that the server can batch them."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count)

    def map(self, request: Callable[[Any], T], rows: Sequence[Any]) -> list[T]:
        return [request(rows[0])] if len(rows) == 1 else list(self._pool.map(request, rows))

    def generation(
        self,
        request: Callable[[Any], Stream],
        rows: Sequence[Any],
        tokens_of: Callable[[Any], list[int]],
        *,
        as_text: bool = False,
    ) -> Generation:
        streams: list[Stream] = []
        marks: list[float] = []

        def run() -> None:
            streams[:] = self.map(request, rows)
            # As in a batch, a step is over when every row has had it.
            marks[:] = map(max, zip(*(stream.marks for stream in streams), strict=False))

        def tokens() -> np.ndarray:
            generated = [tokens_of(stream) for stream in streams]
            width = max(*map(len, generated), *(stream.new_tokens for stream in streams))
            return np.array([row + [-1] * (width - len(row)) for row in generated])

        pieces = (lambda: [stream.pieces for stream in streams]) if as_text else None
        return Generation(run, tokens, None, marks, None, lambda: [stream.new_tokens for stream in streams], pieces)
