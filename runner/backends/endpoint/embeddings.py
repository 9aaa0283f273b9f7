"""A batch of texts as one request to /embeddings."""

import numpy as np

from runner.backends._http import Refused
from runner.backends.base import Call, RunContext, RuntimeInfo
from runner.backends.endpoint import EndpointOptions
from runner.backends.endpoint.connection import BAD_REQUEST, Connection, salted
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.machine.cores import Placement
from runner.models.prompts import unpadded
from runner.models.source import ModelSpec
from runner.models.tasks import EMBEDDING


class Embeddings(Connection):
    def __init__(self, options: EndpointOptions, spec: ModelSpec, placement: Placement, context: RunContext) -> None:
        if context.task != "sentence-similarity":
            raise Unsupported(
                f"An endpoint gives text or embeddings, and this model's task is {context.task}. "
                "Give a language model scenario=generation, or an embedder task=sentence-similarity."
            )
        super().__init__(options, spec, placement, context)
        # Found with the first batch.
        self._takes_tokens: bool | None = None
        self._salt: JsonObject = {}

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        rows = unpadded(inputs)
        if self._takes_tokens is None:
            self._takes_tokens = self._takes(self._body(rows[:1]))
            # vLLM caches the prompts of an embedder that is a decoder.
            if not self.options.prompt_cache and self._takes(self._body_of(rows[:1]) | {"cache_salt": ""}):
                self._salt = {"cache_salt": ""}
        body = self._body_of(rows) | self._salt

        def run() -> JsonObject:
            return self.client.ask("embeddings", salted(body))

        def answers() -> list[np.ndarray]:
            try:
                items = sorted(run()["data"], key=lambda item: item["index"])
                return [np.array([item["embedding"] for item in items], np.float32)]
            except (KeyError, TypeError, ValueError) as error:
                raise JobError("The server's answer holds no embeddings. Check that it serves an embedder.") from error

        return Call(run, answers, names=[EMBEDDING])

    def read_back(self) -> RuntimeInfo:
        info = super().read_back()
        info.details |= {"api": "embeddings", "prompts_sent_as": "tokens" if self._takes_tokens else "text"}
        return info

    def _takes(self, body: JsonObject) -> bool:
        try:
            return bool(self.client.ask("embeddings", salted(body)))
        except Refused as error:
            if error.code not in BAD_REQUEST:
                raise
            return False

    def _body_of(self, rows: list[list[int]]) -> JsonObject:
        return self._body(rows if self._takes_tokens else list(map(self.text_of, rows)))

    def _body(self, rows: object) -> JsonObject:
        return {"model": self.served_model, "input": rows} | self.options.extra_body
