"""Any server with OpenAI's API, such as vLLM, SGLang, TGI, Ollama, llama-server or `transformers serve`."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from runner.backends._engine import PROMPT_CACHE_HELP, Engine
from runner.backends.base import Backend, Session
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported, UsageError
from runner.privacy import is_loopback
from runner.schema.groups import DTYPES, QUANTIZATIONS, UNKNOWN, BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.source import ModelSpec
    from runner.schema.load import LoadOptions

PORT = "{port}"
_NOT_TOLD = "Always unknown: a server does not report it, and we cannot set it."
_OUR_FIELDS = ("model", "prompt", "messages", "input", "stream", "max_tokens", "max_completion_tokens", "n")


@dataclass
class EndpointOptions(BackendOptions):
    dtype: str = option(UNKNOWN, _NOT_TOLD, choices=(UNKNOWN, *DTYPES, "auto"))
    quantization: str = option(UNKNOWN, _NOT_TOLD, choices=(UNKNOWN, *QUANTIZATIONS))
    url: str | None = option(None, "The server's base URL, ending in /v1.", operator=True, verbatim=True)
    command: str | None = option(
        None,
        "A command that starts the server. {port}, {model} and {threads} are filled in.",
        operator=True,
        verbatim=True,
        sweepable=False,
    )
    served_model: str | None = option(
        None, "The server's name for the model; null asks it.", operator=True, verbatim=True
    )
    api_key_env: str | None = option(
        None, "The name of the environment variable that holds its key.", identity=False, operator=True
    )
    api: str = option(
        "auto", "How prompts are sent; auto is chat if they are chats.", choices=("auto", "completions", "chat")
    )
    extra_body: JsonObject = option({}, "More fields for each request, by the server's own names.", operator=True)
    prompt_cache: bool = option(False, PROMPT_CACHE_HELP)
    timeout: float = option(60.0, "Give up when the server is silent for this many seconds.", low=0.1, identity=False)
    start_timeout: float = option(600.0, "Wait this many seconds for `command`.", low=0.1, identity=False)

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options() | dict.fromkeys(("dtype", "quantization"), "a backend that loads the model")
        return idle if self.command else idle | {"start_timeout": "backend.command"}

    def validate(self) -> None:
        """No message repeats a value that may hold a key."""
        if self.api_key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.api_key_env):
            raise UsageError("backend.api_key_env takes the name of a variable, such as OPENAI_API_KEY, and not a key.")
        if name := min(self.extra_body.keys() & set(_OUR_FIELDS), default=None):
            raise UsageError(f"backend.extra_body.{name} is set by the job itself. Drop it.")
        if self.url is not None:
            _check_url(self.url)
        if self.command is not None:
            self._check_command(self.command)
        elif PORT in (self.url or ""):
            raise UsageError(f"{PORT} in backend.url needs backend.command. Give the server's own port.")

    def _check_command(self, command: str) -> None:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"backend.command cannot be split into words ({error}). Mend its quotes.") from error
        if not words or {"|", "&", "&&", ";", ">"} & set(words) or re.match(r"\w+=", words[0]):
            raise UsageError(
                "backend.command runs without a shell. Put it in a script, or set variables with env.NAME."
            )
        key = os.environ.get(self.api_key_env or "", "").strip()
        if re.search(r"--(api[-_]key|hf[-_]token)[ =]", command) or (key and key in command):
            raise UsageError(
                "backend.command is stored, so it must hold no key. Let the server read it from a variable."
            )
        if (PORT in command) != (PORT in (self.url or PORT)):
            raise UsageError(f"Put {PORT} in backend.command and leave backend.url out, or give both the same port.")

    def key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not re.fullmatch(r"[!-~]+", key):
            raise JobError(f"The variable {self.api_key_env} holds no key. Export the server's key in it.")
        return key


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url.replace(PORT, "1"))
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise UsageError("backend.url is not an HTTP address. Give one such as http://localhost:8000/v1.")
    if re.search("[@?#]", url):
        raise UsageError("backend.url is stored, so it may hold no password or query. Use backend.api_key_env.")
    if parts.path.rstrip("/").endswith(("/completions", "/embeddings")):
        raise UsageError("backend.url is the base URL. Cut it after /v1.")


class EndpointBackend(Engine):
    Options = EndpointOptions
    imports = (f"{__name__}.embeddings",)
    generation_imports = ((f"{__name__}.generation",),)
    strategies = ("greedy", "sample")
    batches_requests = True

    @property
    def runs_elsewhere(self) -> bool:
        return self.options.command is None

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        if generates:
            super().admit(generates=True, dynamic=dynamic)
        else:
            # Unlike the other engines, it also gives embeddings.
            Backend.admit(self, generates=False, dynamic=dynamic)
        if not (self.options.url or self.options.command):
            raise Unsupported(
                "backend=endpoint needs a server. Give its backend.url, or a backend.command to start it."
            )

    def admit_load(self, traffic: LoadOptions) -> None:
        super().admit_load(traffic)
        if traffic.max_batch_size > 1:
            raise Unsupported("A server's batches are set where it is started. Drop scenario.max_batch_size.")
        if traffic.replicas > 1 and PORT not in (self.options.command or ""):
            raise Unsupported(f"Each replica is a server of its own. Give a backend.command with {PORT} in it.")
        if self.options.url and not is_loopback(urlsplit(self.options.url.replace(PORT, "1")).hostname or ""):
            raise Unsupported(
                "scenario=load overloads its server on purpose, so it sends only to this machine. Run it on the "
                "server's machine, with a backend.url such as http://localhost:8000/v1."
            )

    def check(self, placement: Placement) -> None:
        self.options.key()

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.endpoint.embeddings import Embeddings

        return Embeddings(self.options, model, placement, self.run_context)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.endpoint.generation import Completions

        return Completions(self.options, model, placement, self.run_context)


PLUGIN = EndpointBackend
