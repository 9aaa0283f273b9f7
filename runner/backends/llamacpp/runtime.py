"""llama.cpp in the pipeline. A timed server gets the same command line and variables, and the same requests."""

import contextlib
import json
import os
import random
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import httpx

from runner.pipeline.generation import Output, Rules
from runner.pipeline.records import Arrays, ModelError
from runner.pipeline.settings import RuntimeSettings

GREEDY = {"samplers": ["top_k"], "top_k": 1}
# The server sets memory aside for its whole context. So it starts with this many tokens, and again for more.
_FIRST_CONTEXT = 4096
_SPARE_TOKENS = 8
_START_S = 600


def server_command(program: str, model: Path, socket: str, tokens: int, settings: RuntimeSettings) -> list[str]:
    """Each slot holds so many `tokens`. The user's own arguments come last, and win."""
    slots, threads = settings.options["slots"], settings.threads
    # The context is divided among the slots.
    sizes = {"--parallel": slots, "--ctx-size": slots * (tokens + _SPARE_TOKENS)}
    sizes |= {"--threads": threads, "--threads-batch": threads}
    words = [str(word) for pair in sizes.items() for word in pair]
    return [program, *words, *settings.options["arguments"], "--model", str(model), "--host", socket]


def server_variables(settings: RuntimeSettings) -> dict[str, str]:
    """All of them. A build that lacks one of ours ignores the variable, but would refuse the argument."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("LLAMA_ARG_", "LLAMA_API_"))}
    variables |= {"LLAMA_ARG_FIT": "off", "LLAMA_OFFLINE": "1", "LLAMA_ARG_OFFLINE": "1"}
    # Its cache of earlier prompts would grow to 8 GiB.
    return variables if settings.options["prompt_cache"] else variables | {"LLAMA_ARG_CACHE_RAM": "0"}


class Completions:
    """Of a llama-server that listens on `socket`."""

    honours: Collection[str] = ("repetition_penalty", "suppress_tokens", "min_p")

    def __init__(self, socket: str, settings: RuntimeSettings) -> None:
        # llama-server closes a connection after a stream without saying so.
        transport = httpx.HTTPTransport(verify=False, limits=httpx.Limits(max_keepalive_connections=0), uds=socket)
        self._client = httpx.Client(transport=transport, base_url="http://llama-server", timeout=None, trust_env=False)
        self._caches = settings.options["prompt_cache"]

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        config, start = rules.config, prompt["input_ids"][0].tolist()
        body: dict[str, Any] = GREEDY | {"stream": True, "cache_prompt": self._caches}
        if rules.samples:
            body |= {name: config[name] for name in ("temperature", "top_k", "top_p")}
            body["min_p"] = config.get("min_p", 0)
            body["samplers"] = ["temperature", "top_k", "top_p", "min_p"]
            body["seed"] = random.randrange(2**31) if rules.seed is None else rules.seed
        if penalty := config.get("repetition_penalty"):
            body |= {"samplers": ["penalties", *body["samplers"]], "repeat_penalty": penalty}
            body["repeat_last_n"] = len(start) + rules.max_new_tokens
        body["logit_bias"] = [[token, False] for token in config.get("suppress_tokens", ())]
        # The server also stops at tokens whose names look like an end, and is then asked to go on.
        while (left := rules.max_new_tokens - len(output.tokens)) > 0:
            if not self._stream(body | {"prompt": start + output.tokens, "n_predict": left}, output):
                return

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        tokens = prompt["input_ids"][0].tolist()
        # It tells nothing if it chooses a part of a character. The probabilities are those from before the bias.
        body = GREEDY | {"prompt": tokens, "n_predict": 1, "n_probs": 20, "cache_prompt": False}
        told = self._ask("completion", body | {"logit_bias": [[tokens[-1], 1e4]]})
        return {item["id"]: item["logprob"] for item in told["completion_probabilities"][0]["top_logprobs"]}

    def _stream(self, body: dict[str, Any], output: Output) -> bool:
        """Returns whether the server ended a text that is not over."""
        count = 0
        with contextlib.closing(self._events(body)) as events:
            for event in events:
                if event["stop"]:
                    return event["stop_type"] == "eos" and count > 0
                tokens = event["tokens"]
                # It holds back a token that ends inside a character, and then sends only the text.
                if event["tokens_predicted"] > count + len(tokens):
                    tokens = self._tokens_of(event["content"]) + (tokens if not event["content"] else [])
                count = event["tokens_predicted"]
                if not all(map(output.add, tokens)):
                    return False
        return False

    def _events(self, body: dict[str, Any]) -> Any:
        with self._talking(), self._client.stream("POST", "completion", json=body) as response:
            if not response.is_success:
                raise ModelError(f"llama-server refuses the request: {response.read().decode(errors='replace')[:300]}")
            rest = b""
            # By bytes, since a text's own line separators, such as U+2028, do not end an event.
            for chunk in response.iter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if not line.startswith(b"data:"):
                        continue
                    event = json.loads(line.removeprefix(b"data:").decode(errors="replace"))
                    if "error" in event:
                        raise ModelError(f"llama-server has failed: {str(event['error'])[:300]}")
                    yield event

    def _tokens_of(self, text: str) -> list[int]:
        """After a line break, since some tokenizers put a space before a text."""
        before, whole = (self._ask("tokenize", {"content": content})["tokens"] for content in ("\n", f"\n{text}"))
        return whole[len(before) :]

    def _ask(self, path: str, body: dict[str, Any]) -> Any:
        with self._talking():
            response = self._client.post(path, json=body)
        if not response.is_success:
            raise ModelError(f"llama-server refuses the request: {response.text[:300]}")
        return response.json()

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise ModelError(f"llama-server has stopped answering ({error}). It may have run out of memory.") from error


class LlamaCpp(Completions):
    """Starts llama-server from the PATH or from LLAMA_SERVER, on a socket that only this user can reach."""

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        self._folder, self._settings, self.callers = folder, settings, settings.options["slots"]
        self._changed, self._running = threading.Condition(), 0
        self._start(_FIRST_CONTEXT)

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        needed = prompt["input_ids"].shape[1] + rules.max_new_tokens
        with self._changed:
            self._changed.wait_for(lambda: needed <= self._context or not self._running)
            if needed > self._context or self._server.poll() is not None:
                self.close()
                self._start(max(self._context, 2 ** (needed - 1).bit_length()))
            self._running += 1
        try:
            super().generate(prompt, rules, output)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def close(self) -> None:
        self._stop()

    def _start(self, context: int) -> None:
        private, program = Path(tempfile.mkdtemp(prefix="llama-")), os.environ.get("LLAMA_SERVER", "llama-server")
        socket, model = str(private / "llama.sock"), self._folder / self._settings.options["file"]
        super().__init__(socket, self._settings)
        with (private / "log").open("w") as log:
            try:
                self._server = subprocess.Popen(
                    server_command(program, model, socket, context, self._settings),
                    env=server_variables(self._settings),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                (private / "log").unlink()
                private.rmdir()
                raise ModelError(f"{program} cannot be started. Install llama.cpp, or set LLAMA_SERVER.") from error
        # However this process ends, the pipe to this shell closes.
        script = 'read -r _; kill -9 "$0" 2>/dev/null; exec rm -rf -- "$1"'
        guard = subprocess.Popen(
            ["/bin/sh", "-c", script, str(self._server.pid), private], stdin=subprocess.PIPE, start_new_session=True
        )
        self._stop = weakref.finalize(self, _stop, guard, self._server)
        self._wait(private / "log")
        self._context = context

    def _wait(self, log: Path) -> None:
        deadline = time.monotonic() + _START_S
        while self._server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if self._client.get("health").is_success:
                    return
            time.sleep(0.02)
        said = " ".join(log.read_text(errors="replace")[-400:].split())
        self.close()
        raise ModelError(f"llama-server did not start: {said}")


def _stop(guard: subprocess.Popen[bytes], server: subprocess.Popen[bytes]) -> None:
    guard.communicate(b"\n")
    server.wait()
