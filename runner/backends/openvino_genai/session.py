"""OpenVINO GenAI's pipeline, loaded for one job."""

import functools
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from openvino import opset13

from runner.backends.base import BY_LOG_PROBABILITIES, RunContext, RuntimeInfo, describe_generation
from runner.backends.openvino.settings import device_settings, quantizes_activations, read_type
from runner.backends.openvino_genai import OpenVINOGenAIOptions
from runner.backends.openvino_genai.runtime import OpenVINOGenAI, Request, device_properties, make_config
from runner.machine.cores import Placement
from runner.models.checks.predictions import Prediction
from runner.models.decoding import Decoding, Generation
from runner.models.prompts import Prompt, PromptFacts, unpadded
from runner.pipeline.settings import RuntimeSettings

# Under load and without scenario.max_batch_size, it runs as many at once as the engine would by itself.
_MOST_AT_ONCE = 256


class Pipeline:
    def __init__(
        self, folder: Path, options: OpenVINOGenAIOptions, placement: Placement, context: RunContext | None = None
    ) -> None:
        self._folder, self._options, self._core = folder, options, openvino.Core()
        prompts = context.prompts if context else PromptFacts()
        self._is_under_load = prompts.concurrent
        at_once = _MOST_AT_ONCE if prompts.concurrent and prompts.rows == 1 else prompts.rows
        self._running = replace(options.runtime_settings(placement), batch_size=at_once)
        self._settings = device_properties(device_settings(self._core, options.plain, placement))
        self._context = context
        self.runtime = self._open(self._running)
        # The log-probability of the last token of each start of a text that has been scored, by its hash.
        self._scored: dict[int, float] = {}

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        config = make_config(max_new_tokens=decoding.new_tokens, num_beams=decoding.num_beams)
        if decoding.sample:
            config.do_sample, config.rng_seed = True, decoding.seed
            config.temperature, config.top_p = decoding.temperature, decoding.top_p
            config.top_k = decoding.top_k or config.top_k
        rows, tokens, marks = unpadded(prompt), list[list[int]](), list[float]()

        def add(token: int) -> bool:
            tokens[0].append(token)
            marks.append(time.perf_counter())
            return len(marks) < decoding.new_tokens

        def run() -> None:
            marks.clear()
            if self._is_under_load:
                tokens[:] = [[]]
                self.runtime.answer([Request(rows[0], config, add)])
            else:
                results = self.runtime.complete(rows, config, lambda: marks.append(time.perf_counter()))
                tokens[:] = [result.generated_ids for result in results]

        return Generation(run, lambda: np.array(tokens), marks=marks)

    def before_each_step(self, let_requests_in: Callable[[], None]) -> None:
        self.runtime.before_each_step = let_requests_in

    def predictions(self, tokens: list[int], positions: list[int]) -> list[Prediction]:
        """It tells the probability of each token of a prompt, and that of a token which it generates."""
        known = {position: value for position, value in enumerate(self._score(tokens)) if value is not None}
        found = []
        for position in positions:
            top = tokens[position]
            told = {top: known[position]} if position in known else {}
            # A token with more than half of the probability is the likeliest.
            if math.exp(told.get(top, -1)) <= 0.5:
                generated = self._run(tokens[:position])
                top = generated.generated_ids[0]
                told[top] = generated.generated_log_probs[0]
            found.append(Prediction(top, told))
        return found

    def read_back(self) -> RuntimeInfo:
        """The pipeline hides its compiled model. So the same device is asked what it makes of the same settings."""
        given = opset13.parameter([1, 8], np.float32)
        probe = self._core.compile_model(openvino.Model([opset13.relu(given)], [given]), "CPU", self._settings)
        dtype, threads = read_type(probe, "INFERENCE_PRECISION_HINT"), probe.get_property("INFERENCE_NUM_THREADS")
        info = RuntimeInfo("cpu", dtype, threads, 1)
        info.details = {"prompt_cache": self._options.prompt_cache, "checked_by": BY_LOG_PROBABILITIES}
        if self._options.quantization != "none" and quantizes_activations(probe):
            info.details |= {"quantization_method": "dynamic", "kernel_dtype": "int8"}
        return describe_generation(info, read_type(probe, "KV_CACHE_PRECISION"), all_logits=False)

    @functools.cached_property
    def _scorer(self) -> OpenVINOGenAI:
        """With a prompt cache, since it is asked for each start of a text."""
        options = self._running.options | {"prompt_cache": True, "prompt_lookup": 0}
        return self._open(replace(self._running, options=options))

    def _open(self, settings: RuntimeSettings) -> OpenVINOGenAI:
        runtime = OpenVINOGenAI(self._folder, settings)
        if self._context:
            self._context.on_close(runtime.close)
        return runtime

    def _score(self, tokens: list[int]) -> list[float | None]:
        """The pipeline leaves out the tokens that it finds in its cache, which were scored before."""
        starts = list(itertools.accumulate(tokens, lambda before, token: hash((before, token)), initial=0))[1:]
        told = self._run(tokens, echo=True).generated_log_probs[:-1]
        # It writes 1 for the first.
        self._scored |= {start: value for start, value in zip(starts[::-1], told[::-1], strict=False) if value <= 0}
        return list(map(self._scored.get, starts))

    def _run(self, prompt: list[int], *, echo: bool = False) -> Any:
        return self._scorer.complete([prompt], make_config(max_new_tokens=1, logprobs=1, echo=echo))[0]
