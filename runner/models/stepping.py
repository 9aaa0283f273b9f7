"""Lets transformers' `generate` drive a runtime that can only run one step of a decoder."""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from runner.errors import Unsupported
from runner.models.decoding import Decoding, Generation
from runner.models.generating import Loop, Tensors
from runner.models.prompts import DECODER_START, Prompt


class Stepper(ABC):
    """A `Generator` session, for a runtime that fills in the three abstract methods."""

    def __init__(self, vocabulary: int, device: str, *, use_cache: bool) -> None:
        # The loop's own operations are tiny. A second pool of threads would only spin against the runtime's.
        torch.set_num_threads(1)
        # While calibrating: what the encoder and the decoder have been fed.
        self.recording: dict[str, list[Prompt]] | None = None
        driver = _Driver(self, vocabulary, torch.device(device))
        place = functools.partial(torch.tensor, device=device)
        self._loop = Loop(driver, place, use_cache=use_cache, begin=self._begin)

    @abstractmethod
    def begin(self, source: Tensors, beams: int) -> None:
        """Forgets the last generation. `source` is the encoder's input, or empty; each of its rows gets `beams`."""

    @abstractmethod
    def step(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        """The logits, as row × position × vocabulary, of which only the last position is read."""

    @abstractmethod
    def reorder(self, rows: torch.Tensor) -> None:
        """The next step continues these rows of the cache."""

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        if "cache_implementation" in decoding.extra:
            raise Unsupported("generate_kwargs.cache_implementation is PyTorch's: this runtime has one kind of cache.")
        return self._loop.generation(prompt, decoding)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        return self._loop.logits_along(prompt, tokens, steps)

    def record(self, prompts: list[Prompt], new_tokens: int = 2) -> dict[str, list[Prompt]]:
        recorded = self.recording = {"encoder": [], "decoder": []}
        for prompt in prompts:
            self.generation(prompt, Decoding(new_tokens)).run()
        self.recording = None
        return recorded

    def note(self, part: str, feeds: Prompt) -> None:
        if self.recording is not None:
            self.recording[part].append({name: array.copy() for name, array in feeds.items()})

    def _begin(self, prompt: Tensors, beams: int) -> Tensors:
        """Once its encoder has run, an encoder-decoder is a decoder like any other."""
        if DECODER_START not in prompt:
            self.begin({}, beams)
            return prompt
        self.begin({name: tensor for name, tensor in prompt.items() if name != DECODER_START}, beams)
        return {"input_ids": prompt[DECODER_START], "attention_mask": torch.ones_like(prompt[DECODER_START])}


class _Driver(PreTrainedModel, GenerationMixin):
    def __init__(self, stepper: Stepper, vocabulary: int, device: torch.device) -> None:
        super().__init__(PreTrainedConfig(vocab_size=vocabulary))
        self._stepper = stepper
        self._device = device

    @property
    def device(self) -> torch.device:
        return self._device

    def prepare_inputs_for_generation(
        self, input_ids: torch.Tensor, next_sequence_length: int | None = None, **kwargs: Any
    ) -> Tensors:
        new = slice(-(next_sequence_length or 0), None)
        return {
            "input_ids": input_ids[:, new],
            "attention_mask": kwargs["attention_mask"],
            "position_ids": kwargs["position_ids"][:, new],
        }

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, position_ids: torch.Tensor, **ignored: Any
    ) -> CausalLMOutputWithPast:
        logits = self._stepper.step(input_ids.contiguous(), attention_mask.contiguous(), position_ids.contiguous())
        # The runtime holds the cache. Beam search reorders one only if it gets something back.
        return CausalLMOutputWithPast(logits=logits, past_key_values=self._stepper)

    def _prepare_cache_for_generation(self, *arguments: Any) -> None:
        pass

    def _reorder_cache(self, stepper: Stepper, rows: torch.Tensor) -> Stepper:
        stepper.reorder(rows)
        return stepper
