"""OpenVINO GenAI's continuous batching, for requests that come from many threads."""

import itertools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

from runner.backends.openvino_genai.runtime import new_tokens
from runner.errors import JobError
from runner.models.decoding import Generation


@dataclass(eq=False)
class _Request:
    prompt: list[int]
    config: Any
    tokens: list[int] = field(default_factory=list)
    marks: list[float] = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)
    error: Exception | None = None


class Batcher:
    """One thread steps the pipeline. A step holds Python's global lock, so requests can come in only between steps."""

    def __init__(self, pipeline: Any) -> None:
        self._pipeline, self._numbers = pipeline, itertools.count()
        self._arrived: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self.let_requests_in: Callable[[], None] = lambda: None
        threading.Thread(target=self._work, daemon=True).start()

    def generation(self, prompt: list[int], config: Any) -> Generation:
        request = _Request(prompt, config)

        def run() -> None:
            request.tokens.clear()
            request.marks.clear()
            request.ended.clear()
            self._arrived.put(request)
            request.ended.wait()
            if request.error:
                raise request.error
            if len(request.tokens) < config.max_new_tokens:
                raise JobError("OpenVINO GenAI dropped a request, as its KV cache was full. Lower the load.")

        return Generation(run, lambda: np.array([request.tokens]), marks=request.marks)

    def close(self) -> None:
        self._arrived.put(None)

    def _work(self) -> None:
        active: dict[_Request, Any] = {}
        while True:
            new = [] if active else [self._arrived.get()]
            self.let_requests_in()
            new += [self._arrived.get() for _ in range(self._arrived.qsize())]
            if None in new:
                return
            try:
                for request in filter(None, new):
                    ids = openvino.Tensor(np.array([request.prompt]))
                    active[request] = self._pipeline.add_request(next(self._numbers), ids, request.config)
                self._step(active)
            except RuntimeError as error:
                for request in {*active, *filter(None, new)}:
                    request.error = error
                    request.ended.set()
                active.clear()

    def _step(self, active: dict[_Request, Any]) -> None:
        self._pipeline.step()
        now = time.perf_counter()
        for request, handle in list(active.items()):
            tokens = new_tokens(handle)
            request.tokens += tokens
            request.marks += [now] * len(tokens)
            if handle.get_status() != genai.GenerationStatus.RUNNING:
                del active[request]
                request.ended.set()
