"""A language model reads each of the user's texts token by token, through its cache. That gives its perplexity."""

from typing import Any

import numpy as np

from runner.backends.base import Generator
from runner.models.checks.cases import Cases
from runner.models.checks.quality import Grader
from runner.pipeline.records import DECODER_START, Arrays
from runner.schema.examples import Grading


def is_read(prompt: Arrays) -> bool:
    return DECODER_START not in prompt and "pixel_values" not in prompt


def make_grader(cases: Cases | None = None) -> Grader:
    return Grader(Grading("text-generation"), [("logits", -1)], cases)


def reference(loop: Any, prompt: Arrays, row_info: Arrays) -> Arrays:
    texts = _padded_on_the_right(prompt)
    return make_grader().reference({"logits": loop.logits_of(texts)}, texts, row_info, whole=False)


def grade(grader: Grader, session: Generator, prompt: Arrays, stored: Arrays) -> None:
    texts = _padded_on_the_right(prompt)
    known = {name: array for name, array in stored.items() if name.startswith("@")}
    start, tokens = {name: array[:, :1] for name, array in texts.items()}, np.roll(texts["input_ids"], -1, 1)
    grader.grade(known, {"logits": session.logits_along(start, tokens, list(range(tokens.shape[1])))}, texts)


def _padded_on_the_right(prompt: Arrays) -> Arrays:
    order = np.argsort(prompt["attention_mask"] == 0, axis=1, kind="stable")
    return {name: np.take_along_axis(array, order, 1) for name, array in prompt.items()}
