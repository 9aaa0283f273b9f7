"""A llama-server of our own, on a private socket."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from runner.backends._http import Client, Refused, Rows, Stream
from runner.backends.base import BY_LOG_PROBABILITIES, RunContext, RuntimeInfo
from runner.backends.llamacpp import FILE, LlamaCppOptions, programs, slots_for, weights_type
from runner.backends.llamacpp.log import read_log
from runner.backends.llamacpp.runtime import GREEDY, Completions, server_command, server_variables
from runner.codec import JsonObject
from runner.errors import JobError
from runner.machine.cores import Placement
from runner.machine.processes.server import Server
from runner.models.checks.predictions import Prediction
from runner.models.decoding import Decoding, Generation
from runner.models.prompts import Prompt, unpadded
from runner.schema.groups import DTYPES

_LIKELIEST = 10
_ALL = 2**20


@dataclass
class _Stream(Stream):
    tokens: list[int] = field(default_factory=list)


class LlamaServer:
    def __init__(self, folder: Path, options: LlamaCppOptions, placement: Placement, context: RunContext) -> None:
        assert context.private_folder is not None
        prompts = context.prompts
        self._options = options
        self._weights = weights_type(folder)
        self._rows = Rows(prompts.rows)
        self._slots = slots_for(prompts)
        settings = options.runtime_settings(placement, self._slots, in_float32=self._weights == "float32")
        program = programs.find("llama-server", options.server)
        socket = str(context.private_folder / f"{os.getpid()}.sock")
        command = server_command(program, folder / FILE, socket, prompts.longest + prompts.new_tokens, settings)
        # Newer builds tell what they run with only at the level `trace`. In older ones that level logs every token.
        if _has_trace_level(program):
            command[1:1] = ["--verbosity", "4"]
        self.runtime = Completions(socket, settings)
        self._client = client = Client("http://llama-server", options.timeout, socket=socket)
        self._server = client.server = Server(command, server_variables(settings))
        context.on_close(self._server.stop)
        self._log = self._server.wait_until(
            lambda: client.status("health") == 200, options.start_timeout, lambda: context.progress(None)
        )

    def server_ids(self) -> list[int]:
        return self._server.process_ids()

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        sampling = {"samplers": ["temperature", "top_k", "top_p"], "seed": decoding.seed}
        sampling |= {name: getattr(decoding, name) for name in ("temperature", "top_k", "top_p")}
        settings: JsonObject = {"n_predict": decoding.new_tokens, "cache_prompt": self._options.prompt_cache}
        settings |= {"stream": True, "ignore_eos": True, **(sampling if decoding.sample else GREEDY)}
        bodies = [settings | {"prompt": row} for row in unpadded(prompt)]
        return self._rows.generation(self._stream, bodies, lambda stream: stream.tokens)

    def predictions(self, tokens: list[int], positions: list[int]) -> list[Prediction]:
        return [self._predict(tokens[:position], tokens[position]) for position in positions]

    def read_back(self) -> RuntimeInfo:
        info = read_log(self._log + self._server.new_output(), self._weights if self._weights in DTYPES else "float32")
        info.details |= {"prompt_cache": self._options.prompt_cache, "checked_by": BY_LOG_PROBABILITIES}
        info.details["slots"] = self._slots
        return info

    def _stream(self, body: JsonObject) -> _Stream:
        stream = _Stream()
        for arrived, event in self._client.events("completion", body):
            # A token that ends inside a character is counted, but not sent.
            skipped = event["tokens_predicted"] - len(event["tokens"]) - len(stream.tokens)
            stream.tokens += [-1] * skipped + event["tokens"]
            if event["tokens"] or (event["stop"] and not stream.marks):
                stream.marks.append(arrived)
            if event["stop"]:
                stream.new_tokens = event["tokens_predicted"]
        if not stream.new_tokens:
            raise self._client.cut_short()
        if stream.new_tokens != body["n_predict"]:
            raise JobError(
                f"llama-server stopped after {stream.new_tokens} of {body['n_predict']} tokens, at the end of its "
                "context. Lower scenario.new_tokens."
            )
        return stream

    def _predict(self, tokens: list[int], following: int) -> Prediction:
        """The server tells the likeliest tokens, and the one that a bias makes it choose, from before that bias."""
        body = {"prompt": tokens, "n_predict": 1, "n_probs": _LIKELIEST, "cache_prompt": True, "id_slot": 0, **GREEDY}
        body["response_fields"] = ["completion_probabilities"]
        # It tells nothing when it chooses a part of a character. It is then given a whole token, and lists them all.
        for forced in list(dict.fromkeys([following, *reversed(tokens)]))[:8]:
            body["n_probs"] = _LIKELIEST if forced == following else _ALL
            try:
                told = self._client.ask("completion", body | {"logit_bias": [[forced, 1e4]]})
            except Refused as error:
                if "Failed to parse" not in str(error):
                    raise
                continue
            for chosen in told.get("completion_probabilities", ()):
                ranked = chosen["top_logprobs"]
                items = [*ranked[:_LIKELIEST], *(item for item in (chosen, *ranked) if item["id"] == following)]
                return Prediction(ranked[0]["id"], {item["id"]: item["logprob"] for item in items})
        return Prediction(None, {})


@functools.cache
def _has_trace_level(program: str) -> bool:
    """The first builds that have it still call it `debug`. They came with --no-ui."""
    return bool(re.search("4: trace|--no-ui", programs.printed_by(program, "--help")))
