"""The server behind an endpoint: the user's own, which we never signal, or one that we start."""

import functools
import os
import shlex
import socket
import uuid
from typing import Any

from runner.backends._http import Client, Refused
from runner.backends.base import RunContext, RuntimeInfo
from runner.backends.endpoint import PORT, EndpointOptions
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.machine.cores import Placement
from runner.machine.processes.server import Server
from runner.models.source import ModelSpec
from runner.schema.groups import UNKNOWN

# What servers answer to a field or a form of input that they do not take.
BAD_REQUEST = (400, 422)
# vLLM would send statistics to its makers.
_QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}


class Connection:
    def __init__(self, options: EndpointOptions, spec: ModelSpec, placement: Placement, context: RunContext) -> None:
        if spec.source.kind not in ("folder", "gguf"):
            raise Unsupported("A server's answers are checked against its model. Name that with model=ID or FOLDER.")
        self.options, self.context, self._spec = options, context, spec
        port = str(_free_port()) if PORT in (options.command or "") else PORT
        url = (options.url or f"http://127.0.0.1:{PORT}/v1").replace(PORT, port)
        self.client = Client(url, options.timeout, key=options.key())
        if options.command:
            self._start(options.command, port, placement)
        self.served_model = options.served_model or self._listed_model()

    def server_ids(self) -> list[int]:
        return self.client.server.process_ids() if self.client.server else []

    def read_back(self) -> RuntimeInfo:
        if self.client.server:
            self.client.server.new_output()
        owner = "started by the job" if self.client.server else "running already"
        details = {"quantization": UNKNOWN, "server": owner, "served_model": self.served_model}
        return RuntimeInfo(UNKNOWN, UNKNOWN, None, None, details)

    @functools.cached_property
    def tokenizer(self) -> Any:
        from runner.models.tokenizer import load_tokenizer

        return load_tokenizer(self._spec)

    def text_of(self, tokens: list[int]) -> str:
        """For a server that takes no token ids. It adds the special tokens around a text itself."""
        if self._spec.examples is None:
            raise Unsupported("The server takes only text, and made-up tokens make none. Give your own with `inputs`.")
        added = self.tokenizer("")["input_ids"]
        start, end = int(tokens[0] in added), len(tokens) - int(tokens[-1] in added[1:])
        return self.tokenizer.decode(tokens[start:end], clean_up_tokenization_spaces=False)

    def _start(self, command: str, port: str, placement: Placement) -> None:
        if self.client.status("models") is not None:
            raise JobError(
                f"Another server answers at backend.url already. Stop it, or put {PORT} in backend.command and leave "
                "backend.url out."
            )
        words = shlex.split(command)
        for name, value in {PORT: port, "{threads}": placement.threads, "{model}": self._spec.source.location}.items():
            words = [word.replace(name, str(value)) for word in words]
        server = self.client.server = Server(words, os.environ | _QUIET, self.client.clean)
        self.context.on_close(server.stop)
        server.wait_until(
            lambda: self.client.status("models") not in (None, 502, 503),
            self.options.start_timeout,
            lambda: self.context.progress(None),
        )

    def _listed_model(self) -> str:
        """The only one that the server lists, or else the job's own name for it."""
        try:
            listed = [item.get("id") for item in self.client.ask("models").get("data") or ()]
        except Refused as error:
            if error.code not in (404, 405, 500):
                raise
            listed = []
        return str(listed[0]) if len(listed) == 1 else self.context.model_name


def salted(body: JsonObject) -> JsonObject:
    """vLLM and SGLang share their cache of prompts only among requests with the same salt."""
    return body | {"cache_salt": uuid.uuid4().hex} if "cache_salt" in body else body


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
