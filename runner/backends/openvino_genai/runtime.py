"""OpenVINO GenAI in the pipeline. A timed session holds the same class."""

import itertools
import random
from collections.abc import Collection, Sequence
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


class OpenVINOGenAI:
    honours: Collection[str] = ("repetition_penalty",)

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        # Requests that run together and share a part of a cached block get wrong answers.
        self._batch_size = 1 if settings.options["prompt_cache"] else settings.batch_size
        self._guesses = settings.options["prompt_lookup"]
        scheduler = make_scheduler(settings.options["prompt_cache"])
        properties = device_properties(settings) | ({"prompt_lookup": True} if self._guesses else {})
        self.pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)
        self._numbers = itertools.count()

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        self.generate_each([prompt], [rules], [output])

    def generate_each(self, prompts: Sequence[Arrays], rules: Sequence[Rules], outputs: Sequence[Output]) -> None:
        """The last prompts, which are the longest, come first."""
        waiting = list(zip(prompts, rules, outputs, strict=True))
        handles: dict[Output, Any] = {}
        while waiting or handles:
            while waiting and len(handles) < self._batch_size:
                prompt, its_rules, output = waiting.pop()
                handles[output] = self.begin(prompt["input_ids"][0].tolist(), self._config(its_rules))
            self.pipeline.step()
            for output, handle in list(handles.items()):
                if not all(map(output.add, new_tokens(handle))):
                    handles.pop(output).stop()
                elif handle.get_status() != genai.GenerationStatus.RUNNING:
                    raise ModelError("OpenVINO GenAI dropped a text, as its KV cache was full. Use smaller batches.")
        self._finish()

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        found = self.complete(prompt["input_ids"][0].tolist(), make_config(max_new_tokens=1, logprobs=1))
        return {found.generated_ids[0]: found.generated_log_probs[0]}

    def begin(self, prompt: list[int], config: Any) -> Any:
        """Returns the request's handle. The request ends once that is let go."""
        if self._guesses:
            config.num_assistant_tokens, config.max_ngram_size = self._guesses, _MATCHED_TOKENS
        return self.pipeline.add_request(next(self._numbers), openvino.Tensor(np.array([prompt])), config)

    def complete(self, prompt: list[int], config: Any) -> Any:
        handle = self.begin(prompt, config)
        self._finish()
        return handle.read_all()[0]

    def _finish(self) -> None:
        """A request that was stopped gives its memory back in the next step."""
        while self.pipeline.has_non_finished_requests():
            self.pipeline.step()

    def _config(self, rules: Rules) -> Any:
        config = make_config(max_new_tokens=rules.max_new_tokens)
        config.repetition_penalty = rules.config.get("repetition_penalty", 1.0)
        if rules.samples:
            config.do_sample = True
            config.temperature, config.top_p = rules.config["temperature"], rules.config["top_p"]
            config.top_k = rules.config["top_k"] or config.top_k
            config.rng_seed = random.randrange(2**31) if rules.seed is None else rules.seed
        return config


def new_tokens(handle: Any) -> list[int]:
    tokens = []
    while handle.can_read():
        for output in handle.read().values():
            tokens += output.generated_ids
    return tokens


def device_properties(settings: RuntimeSettings) -> dict[str, Any]:
    return {"INFERENCE_NUM_THREADS": settings.threads} | settings.options["properties"]


def make_scheduler(prompt_cache: bool) -> Any:
    """As LLMPipeline makes its own, which reads a prompt in one step. That one would cache prompts."""
    scheduler = genai.SchedulerConfig()
    scheduler.max_num_batched_tokens, scheduler.enable_prefix_caching = 2**31, prompt_cache
    return scheduler


def make_config(**settings: Any) -> Any:
    """The caller says when a text is over."""
    return genai.GenerationConfig(ignore_eos=True, apply_chat_template=False, **settings)
