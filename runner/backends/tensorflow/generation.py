"""Generation on TensorFlow.

keras-hub's own loop runs to the end of a padded buffer, so it cannot give an exact number of tokens from one compiled
shape. This one takes the prompt's length and the number of tokens as tensors.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from runner.backends.base import RuntimeInfo, describe_generation
from runner.backends.tensorflow import TensorFlowOptions
from runner.backends.tensorflow.choosing import Choose, chooser, follower
from runner.backends.tensorflow.libraries import tf
from runner.backends.tensorflow.session import TensorFlowSession
from runner.backends.tensorflow.steps import EncoderDecoderSteps, Feeds, Steps
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.decoding import Decoding, Generation
from runner.models.prompts import Prompt, padded_length
from runner.pipeline.records import DECODER_START


class TensorFlowGenerator(TensorFlowSession):
    def __init__(self, folder: Path, options: TensorFlowOptions, placement: Placement) -> None:
        super().__init__(folder, options, placement)
        self._eager = options.mode == "eager"
        self._marks: list[float] = []
        self._loops: dict[str, Callable[..., Any]] = {}
        self._follow = self.in_mode(self._along)

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        if decoding.extra:
            raise Unsupported(f"generate_kwargs.{next(iter(decoding.extra))} does not exist on TensorFlow. Drop it.")
        key = repr(decoding)
        if key not in self._loops:
            self._loops[key] = self.in_mode(lambda feeds, count: self._generate(decoding, feeds, count))
        loop = functools.partial(self._loops[key], self._feeds(prompt))
        one, whole = tf.constant(1), tf.constant(decoding.new_tokens)
        tokens, count = np.empty(0), 0

        def run() -> None:
            nonlocal tokens, count
            chosen, count = loop(whole)
            tokens = chosen.numpy()

        first_token = None if self._eager else lambda: loop(one)[0].numpy()
        return Generation(run, lambda: tokens[:, : int(count)], self._marks.clear, self._marks, first_token)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        # A step that is not kept writes to the slot of the next one that is.
        slots = tf.constant(np.searchsorted(steps, np.arange(tokens.shape[1])), tf.int32)
        seen = self._follow(self._feeds(prompt), tf.constant(tokens, tf.int32), slots, len(steps))
        return seen.numpy().swapaxes(0, 1)

    def read_back(self) -> RuntimeInfo:
        info, options = super().read_back(), self.options
        info.details["pad_to_multiple_of"] = options.pad_to_multiple_of
        if options.use_cache or not self._eager:
            message = "Each step attends over the whole padded length, where other runtimes grow their cache."
            info.cautions.append((message, "That is the price of fixed shapes; it rises with new_tokens and padding."))
        decoder_only = not self.network.config["is_encoder_decoder"]
        # A graph drops the logits that nobody reads.
        all_logits = self._eager and options.use_cache and decoder_only
        return describe_generation(info, info.dtype if options.use_cache else None, all_logits=all_logits)

    def _feeds(self, prompt: Prompt) -> Feeds:
        ids, mask = prompt["input_ids"], prompt["attention_mask"]
        lengths = mask.sum(1)
        if DECODER_START not in prompt:
            if len(set(lengths)) > 1:
                raise Unsupported("keras-hub's decoders need a batch's prompts at one length. Use batch_size=1.")
            ids = np.roll(ids, lengths[0] - ids.shape[1], 1)
        limit = self.network.config.get("max_position_embeddings") or self.network.config.get("n_positions") or 2**31
        added = max(min(padded_length(ids.shape[1], self.options.pad_to_multiple_of), limit) - ids.shape[1], 0)
        feeds = {"ids": np.pad(ids, ((0, 0), (0, added))), "length": lengths[0]}
        if DECODER_START in prompt:
            feeds |= {"mask": np.pad(mask, ((0, 0), (0, added))), "start": prompt[DECODER_START]}
        return {name: tf.constant(array, tf.int32) for name, array in feeds.items()}

    def _generate(self, decoding: Decoding, feeds: Feeds, count: Any) -> tuple[Any, Any]:
        beams = decoding.num_beams
        if beams > 1:
            feeds = {name: tf.repeat(value, beams, 0) if value.shape.rank else value for name, value in feeds.items()}
        count, tokens, _ = self._loop(feeds, decoding.new_tokens, count, *chooser(decoding, feeds["ids"].shape[0]))
        # Each prompt's best beam comes first.
        return tokens[::beams], count

    def _along(self, feeds: Feeds, tokens: Any, slots: Any, kept: int) -> Any:
        strategy = follower(tokens, slots, kept, self.network.backbone.vocabulary_size)
        return self._loop(feeds, tokens.shape[1], tokens.shape[1], *strategy)[2]

    def _loop(self, feeds: Feeds, size: int, count: Any, choose: Choose, state: Any) -> tuple[Any, Any, Any]:
        """Runs `count` of at most `size` steps. Returns their number, the tokens and `choose`'s state."""
        kind = EncoderDecoderSteps if "start" in feeds else Steps
        steps = kind(self.network.task, feeds, size, use_cache=self.options.use_cache)

        def take(step: Any, tokens: Any, state: Any, logits: Any, cache: Any) -> tuple[Any, Any, Any, Any]:
            chosen, rows, state = choose(step, tf.cast(logits, tf.float32), state)
            if self._eager:
                chosen.numpy()  # A GPU may still be at work.
                self._marks.append(time.perf_counter())
            if rows is not None:
                tokens, cache = tf.nest.map_structure(lambda part: tf.gather(part, rows), (tokens, cache))
            return step + 1, tf.where(tf.range(size) == step, chosen[:, None], tokens), state, cache

        def body(length: Any, step: Any, tokens: Any, state: Any, cache: Any) -> tuple[Any, ...]:
            return length + 1, *take(step, tokens, state, *steps.later(tokens, step, length, cache))

        first = take(tf.constant(0), tf.zeros((steps.rows, size), tf.int32), state, *steps.first())
        # The length is carried by the loop. As an outer value, XLA would compile once for each that it meets.
        last = tf.while_loop(lambda length, step, *rest: step < count, body, (feeds["length"] + 1, *first))
        _, steps_taken, tokens, final_state, _ = last
        return steps_taken, tokens, final_state
