"""ONNX Runtime GenAI in the pipeline. A timed session holds the same class."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime_genai as genai

from runner.pipeline import next_token
from runner.pipeline.generation import Output, Rules
from runner.pipeline.records import Arrays
from runner.pipeline.settings import RuntimeSettings
from runner.pipeline.stepwise import Stepwise

# No token has this id.
_NONE = -1


class OnnxRuntimeGenAI(Stepwise):
    honours: Collection[str] = next_token.HONOURED

    def __init__(self, folder: Path, settings: RuntimeSettings, padding: int = _NONE, file: str | None = None) -> None:
        """It masks each token that has the `padding` id, and many models pad with the token that ends a chat's turn."""
        decoder: dict[str, Any] = {"session_options": {"intra_op_num_threads": settings.threads}}
        decoder |= {"filename": file} if file else {}
        config = genai.Config(str(folder))
        # A timed generation must not end early. Here, the pipeline chooses each token and says when the text is over.
        ids = {"pad_token_id": padding} if padding == _NONE else {"pad_token_id": padding, "eos_token_id": padding}
        config.overlay(json.dumps({"model": {**ids, "decoder": decoder}}))
        self.model = genai.Model(config)
        self._generator: Any = None
        self._room = 1

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        self._room = rules.max_new_tokens
        try:
            super().generate(prompt, rules, output)
        finally:
            self._generator, self._room = None, 1

    def begin(self, source: Arrays, beams: int) -> None:
        self._generator = None

    def step(self, ids: np.ndarray, mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if self._generator is None:
            # It sets memory aside for this many tokens.
            options = genai.GeneratorParams(self.model)
            options.set_search_options(max_length=ids.shape[1] + self._room, num_beams=1, num_return_sequences=1)
            self._generator = genai.Generator(self.model, options)
        self._generator.append_tokens(ids.astype(np.int32))
        return self._generator.get_logits()

    def reorder(self, rows: np.ndarray) -> None:
        raise NotImplementedError("It does not honour num_beams.")
