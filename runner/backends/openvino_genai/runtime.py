"""OpenVINO GenAI in the pipeline. A timed session holds the same class."""

import random
from collections.abc import Collection
from pathlib import Path
from typing import Any

import openvino
import openvino_genai as genai

from runner.pipeline.generation import Output, Rules
from runner.pipeline.records import Arrays
from runner.pipeline.settings import RuntimeSettings


class OpenVINOGenAI:
    honours: Collection[str] = ("repetition_penalty",)

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        scheduler = make_scheduler(settings.options["prompt_cache"])
        self.pipeline = genai.LLMPipeline(folder, "CPU", scheduler_config=scheduler, **device_properties(settings))

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        config = make_config(max_new_tokens=rules.max_new_tokens)
        config.repetition_penalty = rules.config.get("repetition_penalty", 1.0)
        if rules.samples:
            config.do_sample, config.temperature, config.top_p = (
                True,
                rules.config["temperature"],
                rules.config["top_p"],
            )
            config.top_k = rules.config["top_k"] or config.top_k
            config.rng_seed = random.randrange(2**31) if rules.seed is None else rules.seed
        self.pipeline.generate(openvino.Tensor(prompt["input_ids"]), config, _Streamer(output))

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        result = self.pipeline.generate(openvino.Tensor(prompt["input_ids"]), make_config(max_new_tokens=1, logprobs=1))
        return {result.tokens[0][0]: result.scores[0]}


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


class _Streamer(genai.StreamerBase):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def write(self, tokens: int | list[int]) -> Any:
        goes_on = all(map(self._output.add, tokens if isinstance(tokens, list) else [tokens]))
        return genai.StreamingStatus.RUNNING if goes_on else genai.StreamingStatus.STOP

    def end(self) -> None:
        pass
