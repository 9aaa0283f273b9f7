"""OpenVINO GenAI in the pipeline. A timed session holds the same class."""

import itertools
import queue
import random
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

from runner.pipeline.generation import Output, Rules
from runner.pipeline.records import Arrays, ModelError
from runner.pipeline.settings import RuntimeSettings

# Prompt lookup guesses what followed the latest tokens, up to this many, where they stand earlier in the text.
_MATCHED_TOKENS = 3


@dataclass(eq=False)
class Request:
    prompt: list[int]
    config: Any
    # Gets each new token, and returns False once no more are wanted.
    add: Callable[[int], bool]
    # A seed must give the same text whatever else is asked.
    runs_alone: bool = False
    ended: Future[None] = field(default_factory=Future)


class OpenVINOGenAI:
    """One thread steps the engine. It begins a prompt of any caller as soon as the batch has room."""

    honours: Collection[str] = ("repetition_penalty",)

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        # Requests that run together and share a part of a cached block get wrong answers.
        self.callers = 1 if settings.options["prompt_cache"] else settings.batch_size
        self._guesses = settings.options["prompt_lookup"]
        properties = device_properties(settings) | ({"prompt_lookup": True} if self._guesses else {})
        # As LLMPipeline sets its own, which reads a prompt in one step. That one would cache prompts.
        scheduler = genai.SchedulerConfig()
        scheduler.max_num_batched_tokens, scheduler.enable_prefix_caching = 2**31, settings.options["prompt_cache"]
        self.engine = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)
        self._numbers = itertools.count()
        # None ends the thread.
        self._arrived: queue.SimpleQueue[Sequence[Request] | None] = queue.SimpleQueue()
        # A step holds Python's global lock, so other threads run only between steps.
        self.before_each_step: Callable[[], None] = lambda: None
        threading.Thread(target=self._work, daemon=True).start()

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        self.generate_each([prompt], [rules], [output])

    def generate_each(self, prompts: Sequence[Arrays], rules: Sequence[Rules], outputs: Sequence[Output]) -> None:
        requests = [
            Request(prompt["input_ids"][0].tolist(), self._config(its_rules), output.add, its_rules.seed is not None)
            for prompt, its_rules, output in zip(prompts, rules, outputs, strict=True)
        ]
        self.answer(requests[::-1])  # The longest first.

    def answer(self, requests: Sequence[Request]) -> None:
        """Any number of threads may call it at once."""
        self._arrived.put(requests)
        for request in requests:
            request.ended.result()

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        [found] = self.complete(prompt["input_ids"].tolist(), make_config(max_new_tokens=1, logprobs=1))
        return {found.generated_ids[0]: found.generated_log_probs[0]}

    def complete(
        self, prompts: Sequence[list[int]], config: Any, after_each_step: Callable[[], None] = lambda: None
    ) -> list[Any]:
        """The engine's whole results, as one batch in the caller's thread. Nothing else may be running."""
        handles = [self._begin(prompt, config) for prompt in prompts]
        while self.engine.has_non_finished_requests():
            self.engine.step()
            after_each_step()
        return [handle.read_all()[0] for handle in handles]

    def close(self) -> None:
        self._arrived.put(None)

    def _work(self) -> None:
        waiting: deque[Request] = deque()
        # The engine's handle of each.
        running: dict[Request, Any] = {}
        while True:
            self.before_each_step()
            while not (waiting or running) or not self._arrived.empty():
                if (requests := self._arrived.get()) is None:
                    return
                waiting += requests
            while waiting and self._has_room(waiting[0], running):
                request = waiting.popleft()
                try:
                    running[request] = self._begin(request.prompt, request.config)
                except Exception as error:  # The others go on.
                    request.ended.set_exception(error)
            try:
                if running:
                    self._step(running)
            except Exception as error:  # Its callers raise it.
                while running:
                    running.popitem()[0].ended.set_exception(error)

    def _has_room(self, request: Request, running: Collection[Request]) -> bool:
        return not running or (len(running) < self.callers and not any(one.runs_alone for one in (request, *running)))

    def _step(self, running: dict[Request, Any]) -> None:
        self.engine.step()
        over = []
        for request, handle in running.items():
            if not all(map(request.add, _new_tokens(handle))):
                handle.stop()
                over.append(request)
            elif handle.get_status() != genai.GenerationStatus.RUNNING:
                raise ModelError("OpenVINO GenAI dropped a text, as its KV cache was full. Use smaller batches.")
        if len(over) == len(running):
            self.complete([], None)  # A request that was stopped gives its memory back in the next step.
        for request in over:
            del running[request]
            request.ended.set_result(None)

    def _begin(self, prompt: list[int], config: Any) -> Any:
        """Returns the request's handle. The request ends once that is let go."""
        if self._guesses:
            config.num_assistant_tokens, config.max_ngram_size = self._guesses, _MATCHED_TOKENS
        return self.engine.add_request(next(self._numbers), openvino.Tensor(np.array([prompt])), config)

    def _config(self, rules: Rules) -> Any:
        config = make_config(max_new_tokens=rules.max_new_tokens)
        config.repetition_penalty = rules.config.get("repetition_penalty", 1.0)
        if rules.samples:
            config.do_sample = True
            config.temperature, config.top_p = rules.config["temperature"], rules.config["top_p"]
            config.top_k = rules.config["top_k"] or config.top_k
            config.rng_seed = random.randrange(2**31) if rules.seed is None else rules.seed
        return config


def _new_tokens(handle: Any) -> list[int]:
    tokens = []
    while handle.can_read():
        for output in handle.read().values():
            tokens += output.generated_ids
    return tokens


def device_properties(settings: RuntimeSettings) -> dict[str, Any]:
    return {"INFERENCE_NUM_THREADS": settings.threads} | settings.options["properties"]


def make_config(**settings: Any) -> Any:
    """The caller says when a text is over."""
    return genai.GenerationConfig(ignore_eos=True, apply_chat_template=False, **settings)
