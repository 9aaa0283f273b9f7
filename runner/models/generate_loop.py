"""transformers' `generate`, made to produce an exact number of tokens and to tell when it chose each.

The reference and all backends but TensorFlow go through this one loop, so they do the same work around the model.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, GenerationMixin, LogitsProcessorList, StoppingCriteriaList

from runner.models.decoding import Decoding, Generation
from runner.models.model import to_numpy
from runner.models.prompts import Prompt
from runner.pipeline.records import DECODER_START

Tensors = dict[str, torch.Tensor]


class Loop:
    """`place` puts a prompt's array on the model's device. `begin` is timed, and returns what generate gets."""

    def __init__(
        self,
        module: Any,
        place: Callable[[np.ndarray], torch.Tensor],
        *,
        use_cache: bool = True,
        begin: Callable[[Tensors, int], Tensors] = lambda prompt, beams: prompt,
        context: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    ) -> None:
        self._module = module
        self._place = place
        self._use_cache = use_cache
        self._begin = begin
        self._context = context
        # The model's own settings would bring back an end-of-text token, and choices that other runtimes lack.
        module.generation_config = GenerationConfig()

    def generation(self, prompt: Prompt, decoding: Decoding, *processors: Any) -> Generation:
        tensors = {name: self._place(array) for name, array in prompt.items()}
        start = tensors[DECODER_START if DECODER_START in tensors else "input_ids"]
        settings = self._settings(prompt, decoding)
        timer = _TokenTimer(start.device)
        hooks = {
            "stopping_criteria": StoppingCriteriaList([timer]),
            "logits_processor": LogitsProcessorList(processors),
        }
        output = start

        def before() -> None:
            timer.marks.clear()
            if decoding.sample:
                torch.manual_seed(decoding.seed)

        def run() -> None:
            nonlocal output
            with torch.inference_mode(), self._context():
                # Not the model's own generate: Whisper's adds language detection, and drops tokens from its output.
                output = GenerationMixin.generate(
                    self._module, **self._begin(tensors, decoding.num_beams), generation_config=settings, **hooks
                )

        return Generation(run, lambda: to_numpy(output[:, start.shape[1] :]), before, timer.marks)

    def greedy(self, prompt: Prompt, count: int, steps: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The tokens, and the logits at `steps`."""
        return self._recorded(prompt, count, _LogitsRecorder(steps, None))

    def logits_of(self, texts: Prompt) -> np.ndarray:
        """The logits at every position, from one forward pass."""
        with torch.inference_mode():
            return to_numpy(self._module(**{name: self._place(array) for name, array in texts.items()}).logits)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        return self._recorded(prompt, tokens.shape[1], _LogitsRecorder(steps, self._place(tokens)))[1]

    def _recorded(self, prompt: Prompt, count: int, recorder: "_LogitsRecorder") -> tuple[np.ndarray, np.ndarray]:
        generation = self.generation(prompt, Decoding(count), recorder)
        generation.run()
        return generation.tokens(), np.stack(recorder.logits, axis=1)

    def _settings(self, prompt: Prompt, decoding: Decoding) -> GenerationConfig:
        sampling = {name: getattr(decoding, name) for name in ("temperature", "top_k", "top_p") if decoding.sample}
        return GenerationConfig(
            max_new_tokens=decoding.new_tokens,
            num_beams=decoding.num_beams,
            do_sample=decoding.sample,
            use_cache=self._use_cache,
            decoder_start_token_id=int(prompt[DECODER_START][0, 0]) if DECODER_START in prompt else None,
            # On a GPU it would compile a static cache's model unasked.
            disable_compile=True,
            **sampling,
            **decoding.extra,
        )


class _TokenTimer:
    """Notes the time of each token. It is a stopping criterion because streamers do not work with beam search."""

    def __init__(self, device: torch.device) -> None:
        self.marks: list[float] = []
        self._gpu = device if device.type == "cuda" else None
        self._never_stop = torch.zeros(1, dtype=torch.bool, device=device)

    def __call__(self, *state: Any, **more: Any) -> torch.Tensor:
        if self._gpu:
            torch.cuda.synchronize(self._gpu)  # The loop waits for the token right after this in any case.
        self.marks.append(time.perf_counter())
        return self._never_stop


class _LogitsRecorder:
    """Keeps the logits at some steps and, given `tokens`, makes the loop choose those."""

    def __init__(self, steps: list[int], tokens: torch.Tensor | None) -> None:
        self.logits: list[np.ndarray] = []
        self._steps = set(steps)
        self._tokens = tokens
        self._step = -1

    def __call__(self, sequence: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        self._step += 1
        if self._step in self._steps:
            self.logits.append(to_numpy(logits).copy())
        if self._tokens is None:
            return logits
        return torch.zeros_like(logits).scatter_(1, self._tokens[:, self._step, None], 1.0)
