"""How a generator is graded on all of the user's examples, without generating from each.

A decoder reads each text token by token, through its cache, which gives agreement and perplexity. An encoder-decoder
is graded on its first token.
"""

from typing import Any

import numpy as np

from runner.backends.base import Generator
from runner.checks.quality import Arrays, Grader
from runner.models.prompts import DECODER_START


def reference(loop: Any, prompt: Arrays, truth: Arrays) -> Arrays:
    texts = _padded_on_the_right(prompt)
    grader = Grader([("logits", -1)], predicts_next_token=DECODER_START not in prompt)
    return grader.reference({"logits": _last_if_encoded(loop.logits_of(texts), texts)}, texts, truth, whole=False)


def grade(grader: Grader, session: Generator, prompt: Arrays, stored: Arrays) -> None:
    texts = _padded_on_the_right(prompt)
    if DECODER_START in prompt:
        start, tokens = prompt, np.zeros_like(prompt[DECODER_START][:, :1])
    else:
        start, tokens = {name: array[:, :1] for name, array in texts.items()}, np.roll(texts["input_ids"], -1, 1)
    logits = session.logits_along(start, tokens, list(range(tokens.shape[1])))
    grader.grade({name: array for name, array in stored.items() if name.startswith("@")}, {"logits": logits}, texts)


def _last_if_encoded(logits: np.ndarray, texts: Arrays) -> np.ndarray:
    return logits[:, -1:] if DECODER_START in texts else logits


def _padded_on_the_right(prompt: Arrays) -> Arrays:
    if DECODER_START in prompt:
        return prompt
    order = np.argsort(prompt["attention_mask"] == 0, axis=1, kind="stable")
    return {name: np.take_along_axis(array, order, 1) for name, array in prompt.items()}
