"""How the next token is chosen, as transformers does it.

A strategy takes the step, the logits and its state. It returns the tokens, the rows that they continue (None if the
rows keep their order) and its new state.
"""

from collections.abc import Callable
from typing import Any

from runner.backends.tensorflow.libraries import tf
from runner.models.decoding import Decoding

Choose = Callable[[Any, Any, Any], tuple[Any, Any, Any]]

_MASKED = -1e9


def chooser(decoding: Decoding, rows: int) -> tuple[Choose, Any]:
    """The strategy that `decoding` asks for, and its initial state."""
    beams = decoding.num_beams

    def greedy(step: Any, logits: Any, state: Any) -> tuple[Any, Any, Any]:
        return tf.argmax(logits, -1, tf.int32), None, state

    def sample(step: Any, logits: Any, state: Any) -> tuple[Any, Any, Any]:
        logits, candidates = logits / decoding.temperature, None
        if decoding.top_k or decoding.top_p < 1:
            logits, candidates = tf.math.top_k(logits, min(decoding.top_k or logits.shape[1], logits.shape[1]))
            likelier = tf.cumsum(tf.nn.softmax(logits), -1, exclusive=True)
            logits = tf.where(likelier < decoding.top_p, logits, _MASKED)
        seed = tf.stack([decoding.seed % 2**31, step])
        drawn = tf.random.stateless_categorical(logits, 1, seed, dtype=tf.int32)[:, 0]
        return drawn if candidates is None else tf.gather(candidates, drawn, batch_dims=1), None, state

    def beam(step: Any, logits: Any, scores: Any) -> tuple[Any, Any, Any]:
        vocabulary = logits.shape[1]
        totals = tf.reshape(scores[:, None] + tf.nn.log_softmax(logits), (rows // beams, -1))
        scores, best = tf.math.top_k(totals, beams)
        parents = best // vocabulary + tf.range(0, rows, beams)[:, None]
        return tf.reshape(best % vocabulary, [-1]), tf.reshape(parents, [-1]), tf.reshape(scores, [-1])

    if beams > 1:
        # All beams of a prompt start alike, so only one of them may win the first step.
        return beam, tf.where(tf.range(rows) % beams == 0, 0.0, _MASKED)
    return sample if decoding.sample else greedy, ()


def follower(tokens: Any, slots: Any, kept: int, vocabulary: int) -> tuple[Choose, Any]:
    """Teacher forcing: a strategy that chooses `tokens`, and whose state keeps each step's logits in `slots[step]`."""

    def follow(step: Any, logits: Any, seen: Any) -> tuple[Any, Any, Any]:
        seen = tf.tensor_scatter_nd_update(seen, tf.gather(slots, step)[None, None], logits[None])
        return tf.gather(tokens, step, axis=1), None, seen

    return follow, tf.zeros((kept, tokens.shape[0], vocabulary))
