"""ONNX Runtime GenAI's model, loaded for one job."""

import json
import time
from collections.abc import Set
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime_genai as genai

from runner.backends.base import BY_LOGITS, RuntimeInfo, describe_generation
from runner.backends.onnxruntime_genai import PADDED_FILE
from runner.backends.onnxruntime_genai.runtime import OnnxRuntimeGenAI
from runner.machine.cores import Placement, thread_count
from runner.models.decoding import Decoding, Generation
from runner.models.prompts import Prompt, PromptFacts, spare_token, unpadded
from runner.pipeline.settings import RuntimeSettings


class GenAIModel:
    def __init__(self, folder: Path, placement: Placement, prompts: PromptFacts) -> None:
        self._folder, self._placement, self._prompts = folder, placement, prompts
        before = thread_count()
        self._open(prompts.tokens)
        # It does not tell its threads, but starts all of them now, except the one that calls it.
        self._threads = thread_count() - before + 1 if before else placement.threads

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        ids, marks = self._ids(prompt), list[float]()
        settings, generator = self._settings(ids, decoding), None

        def before() -> None:
            nonlocal generator
            generator = None
            marks.clear()

        def run() -> None:
            nonlocal generator
            generator = genai.Generator(self._model, settings)
            generator.append_tokens(ids)
            for _ in range(decoding.new_tokens):
                generator.generate_next_token()
                marks.append(time.perf_counter())

        def tokens() -> np.ndarray:
            assert generator is not None
            return np.array([generator.get_sequence(row)[ids.shape[1] :] for row in range(len(ids))], np.int64)

        return Generation(run, tokens, before, marks)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        if self._padding in tokens:
            self._open(self._prompts.tokens | set(tokens.ravel().tolist()))
        ids, kept, wanted = self._ids(prompt), [], set(steps)
        generator = genai.Generator(self._model, self._settings(ids, Decoding(tokens.shape[1])))
        generator.append_tokens(ids)
        for step in range(tokens.shape[1]):
            logits = generator.get_logits()
            if step in wanted:
                kept.append(logits[:, -1])
            forcing = np.zeros_like(logits)
            forcing[np.arange(len(ids)), -1, tokens[:, step]] = 1
            generator.set_logits(forcing)
            generator.generate_next_token()
        return np.stack(kept, axis=1)

    def read_back(self) -> RuntimeInfo:
        info = RuntimeInfo(self._model.device_type.lower(), "float32", self._threads, 1, {"checked_by": BY_LOGITS})
        return describe_generation(info, "float32", all_logits=self._prompts.padded)

    def _open(self, in_use: Set[int]) -> None:
        """It masks each token with the padding's id, and stops at the end's. Both get an id that is not `in_use`."""
        vocabulary = json.loads((self._folder / "genai_config.json").read_bytes())["model"]["vocab_size"]
        self._padding = spare_token(vocabulary, in_use)
        file = PADDED_FILE if self._prompts.padded else None
        self.runtime = OnnxRuntimeGenAI(self._folder, RuntimeSettings(self._placement.threads), self._padding, file)
        self._model = self.runtime.model

    def _ids(self, prompt: Prompt) -> np.ndarray:
        """Its attention wants the padding on the right."""
        rows = unpadded(prompt)
        width = max(map(len, rows))
        return np.array([row + [self._padding] * (width - len(row)) for row in rows], np.int32)

    def _settings(self, ids: np.ndarray, decoding: Decoding) -> Any:
        search: dict[str, object] = {"batch_size": len(ids), "max_length": ids.shape[1] + decoding.new_tokens}
        search["min_length"] = search["max_length"]
        search |= {"do_sample": decoding.sample, "num_beams": decoding.num_beams, "repetition_penalty": 1.0}
        if decoding.sample:
            search |= {name: getattr(decoding, name) for name in ("temperature", "top_k", "top_p")}
            search["random_seed"] = decoding.seed % 2**31
        if decoding.num_beams > 1:
            search["past_present_share_buffer"] = False
        settings = genai.GeneratorParams(self._model)
        settings.set_search_options(**search)
        return settings
