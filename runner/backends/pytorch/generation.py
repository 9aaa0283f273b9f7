"""Generation in PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.backends.base import RuntimeInfo, describe_generation
from runner.backends.pytorch import PyTorchOptions
from runner.backends.pytorch.facts import type_name
from runner.backends.pytorch.runtime import Generating
from runner.backends.pytorch.session import PyTorchSession
from runner.codec import JsonObject
from runner.machine.cores import Placement
from runner.models.decoding import Decoding, Generation
from runner.models.generate_loop import Loop
from runner.models.prompts import Prompt
from runner.models.source import ModelSpec


class PyTorchGenerator(PyTorchSession):
    def __init__(self, options: PyTorchOptions, spec: ModelSpec, export: Path | None, placement: Placement) -> None:
        super().__init__(options, spec, export, placement)
        self._loop = Loop(self.model.module, self.place, use_cache=options.use_cache, context=self.precision)
        self.runtime = Generating(self.model.module, self.place, self.precision, use_cache=options.use_cache)
        self._cache_type: str | None = None
        self._all_logits = False
        self._hook = self.model.module.register_forward_hook(self._see_first_step)

    def compile(self, settings: JsonObject) -> None:
        """`generate` calls the module that it belongs to, so compiling a wrapper around that would compile nothing."""
        module = self.model.module
        for part in (module, module.get_encoder()) if module.config.is_encoder_decoder else (module,):
            # The cache grows with each token.
            part.forward = torch.compile(part.forward, **{"dynamic": True} | settings)

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        return self._loop.generation(prompt, decoding)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        return self._loop.logits_along(prompt, tokens, steps)

    def read_back(self) -> RuntimeInfo:
        info = super().read_back()
        info.details["shapes"] = "dynamic" if self.options.torch_compile_config.get("dynamic", True) else "static"
        return describe_generation(info, self._cache_type, all_logits=self._all_logits)

    def _see_first_step(self, module: Any, arguments: Any, output: Any) -> None:
        cache = output.get("past_key_values") or output.get("cache_params") or output.get("state")
        if cache is None and self.options.use_cache and module.config.model_type == "whisper":
            return  # It has only detected the language.
        self._hook.remove()
        self._all_logits = output.logits.shape[1] > 1
        if cache is not None:
            layers = getattr(getattr(cache, "self_attention_cache", cache), "layers", ())
            keys = [layer.keys for layer in layers if isinstance(getattr(layer, "keys", None), torch.Tensor)]
            self._cache_type = type_name(keys[0].dtype if keys else module.dtype)
