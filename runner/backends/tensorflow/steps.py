"""A keras-hub model's pass over a prompt, and over each later token. The cache has its full length from the start."""

import inspect
from types import SimpleNamespace
from typing import Any

from runner.backends.tensorflow.libraries import keras, tf

Feeds = dict[str, tf.Tensor]


class Steps:
    """`prompt` holds `ids`, padded on the right, and their `length`; an encoder's also its `mask` and a `start`."""

    def __init__(self, task: Any, prompt: Feeds, new_tokens: int, *, use_cache: bool) -> None:
        self.task = task
        self.prompt = prompt
        self.use_cache = use_cache
        self.rows, padded = prompt["ids"].shape
        self.new_tokens = new_tokens
        self.cache_length = padded + new_tokens

    def first(self) -> tuple[Any, Any]:
        """The logits of the first new token, and the cache."""
        ids, length = self.prompt["ids"], self.prompt["length"]
        if not self.use_cache:
            return self._whole(ids, length), ()
        # Later tokens overwrite the padding's place in the cache, and until then the causal mask hides it.
        _, hidden, cache = self.task.call_with_cache(ids, self._empty_cache(), tf.constant(0))
        return self._logits_at(hidden, length), cache

    def later(self, tokens: Any, step: Any, length: Any, cache: Any) -> tuple[Any, Any]:
        """`tokens` holds the `step` tokens that have been chosen, and room for more. `length` adds the prompt's."""
        if not self.use_cache:
            ids = tf.pad(self.prompt["ids"], [[0, 0], [0, tokens.shape[1]]])
            return self._whole(keras.ops.slice_update(ids, [0, length - step], tokens), length), ()
        logits, _, cache = self.task.call_with_cache(last_token(tokens, step), cache, length - 1)
        return logits[:, 0], cache

    def _whole(self, ids: Any, length: Any) -> Any:
        ids = so_far(ids, length)
        feeds = {"token_ids": ids, "padding_mask": tf.ones_like(ids)}
        if "position_ids" in self.task.backbone.input:
            feeds["position_ids"] = tf.cumsum(feeds["padding_mask"], 1) - 1
        return self._logits_at(self.task.backbone(feeds), length)

    def _logits_at(self, hidden: Any, length: Any) -> Any:
        return self.task.backbone.token_embedding(last_token(hidden, length), reverse=True)[:, 0]

    def _empty_cache(self) -> Any:
        """Each family lays its cache out in `_build_cache`, which is stopped here before it runs the model."""

        def untouched(token_ids: Any, cache: Any, *others: Any, **named: Any) -> tuple[None, None, Any]:
            return None, None, cache

        task, build = self.task, type(self.task)._build_cache
        stand_in = SimpleNamespace(backbone=task.backbone, compute_dtype=task.compute_dtype, call_with_cache=untouched)
        unused = [None] * (len(inspect.signature(build).parameters) - 2)
        return build(stand_in, tf.zeros((self.rows, self.cache_length), tf.int32), *unused)[1]


class EncoderDecoderSteps(Steps):
    def first(self) -> tuple[Any, Any]:
        start = self.prompt["start"]
        self._hidden = self.task.call_encoder(self.prompt["ids"], self.prompt["mask"])
        self._started = start.shape[1]
        logits, cache, self._cross = self._decode(start, *self._caches(self._started + self.new_tokens))
        return logits[:, -1], cache if self.use_cache else ()

    def later(self, tokens: Any, step: Any, length: Any, cache: Any) -> tuple[Any, Any]:
        if self.use_cache:
            logits, cache, _ = self._decode(last_token(tokens, step), cache, self._cross, self._started + step - 1)
            return logits[:, 0], cache
        ids = so_far(tf.concat([self.prompt["start"], tokens], 1), self._started + step)
        return last_token(self._decode(ids, *self._caches(ids.shape[1]))[0], self._started + step)[:, 0], ()

    def _caches(self, length: int) -> Any:
        return self.task._initialize_cache(self.prompt["ids"], tf.zeros((self.rows, length), tf.int32))

    def _decode(self, ids: Any, cache: Any, cross: Any, position: Any = None) -> tuple[Any, Any, Any]:
        """Without a `position`, it starts a new text and fills the cross-attention's cache."""
        fresh = position is None
        logits, _, cache, cross = self.task.call_decoder_with_cache(
            self._hidden, self.prompt["mask"], ids, cache, 0 if fresh else position, cross, 0 if fresh else None
        )
        return logits, cache, cross


def last_token(sequences: Any, length: Any) -> Any:
    return tf.gather(sequences, length - 1, axis=1)[:, None]


def so_far(ids: Any, length: Any) -> Any:
    """A graph needs one shape for all steps, so it also computes the places that are still empty."""
    return ids[:, :length] if tf.executing_eagerly() else ids
