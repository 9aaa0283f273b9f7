"""Generation on a runtime that can only run one step of a decoder.

transformers' `generate` drives it, except for a plain greedy search on a CPU, where that adds 0.6 ms to each token.
"""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from runner.errors import Unsupported
from runner.models.decoding import Decoding, Generation
from runner.models.generate_loop import Loop, Tensors
from runner.models.model import to_numpy
from runner.models.prompts import Prompt
from runner.pipeline.records import DECODER_START
from runner.pipeline.stepwise import Stepwise


class Stepper(ABC):
    """A `Generator` session, for a runtime that fills in the three abstract methods."""

    def __init__(self, vocabulary: int, device: str, *, use_cache: bool) -> None:
        # The loop's own operations are tiny. A second pool of threads would only spin against the runtime's.
        torch.set_num_threads(1)
        # While calibrating: what the encoder and the decoder have been fed.
        self.recording: dict[str, list[Prompt]] | None = None
        self._on_cpu, self._caches = device == "cpu", use_cache
        driver = _Driver(self, vocabulary, torch.device(device))
        place = functools.partial(torch.tensor, device=device)
        self._loop = Loop(driver, place, use_cache=use_cache, begin=self._begin)
        self.runtime: Stepwise = _WithArrays(self, place, has_cache=use_cache)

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
        if not self._on_cpu or decoding != Decoding(decoding.new_tokens):
            return self._loop.generation(prompt, decoding)
        marks: list[float] = []
        tokens = np.empty(0)

        def choose(step: int, logits: np.ndarray) -> np.ndarray:
            chosen = logits.argmax(-1)
            marks.append(time.perf_counter())
            return chosen

        def run() -> None:
            nonlocal tokens
            tokens = self._decode(prompt, decoding.new_tokens, choose)

        return Generation(run, lambda: tokens, marks.clear, marks)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        if not self._on_cpu:
            return self._loop.logits_along(prompt, tokens, steps)
        kept, wanted = [], set(steps)

        def choose(step: int, logits: np.ndarray) -> np.ndarray:
            if step in wanted:
                kept.append(logits.astype(np.float32))
            return tokens[:, step]

        self._decode(prompt, tokens.shape[1], choose)
        return np.stack(kept, axis=1)

    def record(self, prompts: list[Prompt], new_tokens: int = 2) -> dict[str, list[Prompt]]:
        recorded = self.recording = {"encoder": [], "decoder": []}
        for prompt in prompts:
            self.generation(prompt, Decoding(new_tokens)).run()
        self.recording = None
        return recorded

    def note(self, part: str, feeds: Prompt) -> None:
        if self.recording is not None:
            self.recording[part].append({name: array.copy() for name, array in feeds.items()})

    def _decode(self, prompt: Prompt, count: int, choose: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """`choose` gets each step's number and logits, and returns its tokens."""
        given = self._begin({name: torch.from_numpy(array) for name, array in prompt.items()}, 1)
        length, room = given["input_ids"].shape[1], ((0, 0), (0, count))
        sequence = np.pad(given["input_ids"].numpy(), room)
        mask = np.pad(given["attention_mask"].numpy(), room, constant_values=1)
        positions = np.maximum(mask.cumsum(1) - 1, 0)
        for step, end in enumerate(range(length, length + count)):
            new = slice(end - 1 if step and self._caches else 0, end)
            parts = (sequence[:, new], mask[:, :end], positions[:, new])
            logits = self.step(*(torch.from_numpy(part.copy()) for part in parts))
            sequence[:, end] = choose(step, logits.numpy()[:, -1])
        return sequence[:, length:]

    def _begin(self, prompt: Tensors, beams: int) -> Tensors:
        """Once its encoder has run, an encoder-decoder is a decoder like any other."""
        if DECODER_START not in prompt:
            self.begin({}, beams)
            return prompt
        self.begin({name: tensor for name, tensor in prompt.items() if name != DECODER_START}, beams)
        return {"input_ids": prompt[DECODER_START], "attention_mask": torch.ones_like(prompt[DECODER_START])}


class _WithArrays(Stepwise):
    """A stepper as the pipeline's runtime."""

    def __init__(self, stepper: Stepper, place: Callable[[np.ndarray], torch.Tensor], *, has_cache: bool) -> None:
        self._stepper, self._place, self.has_cache = stepper, place, has_cache

    def begin(self, source: Prompt, beams: int) -> None:
        self._stepper.begin({name: self._place(array) for name, array in source.items()}, beams)

    def step(self, ids: np.ndarray, mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return to_numpy(self._stepper.step(*map(self._place, (ids, mask, positions))))

    def reorder(self, rows: np.ndarray) -> None:
        self._stepper.reorder(self._place(rows))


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
