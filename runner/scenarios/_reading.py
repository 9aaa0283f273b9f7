"""How a generator is graded on all of the user's examples, without generating from each.

A decoder reads each text token by token, through its cache, which gives agreement and perplexity. An encoder-decoder
and a vision-language model are graded on their first token, and a speech model on its whole transcript.
"""

from typing import Any

import numpy as np

from runner.backends.base import Generator
from runner.checks.cases import Cases
from runner.checks.quality import Arrays, Grader
from runner.models.decoding import Decoding
from runner.models.prompts import DECODER_START
from runner.schema.examples import Decision, Grading

_SUPPRESSED = ("suppress_tokens", "begin_suppress_tokens")


def make_grader(*, transcribes: bool, cases: Cases | None = None) -> Grader:
    speech = Grading("automatic-speech-recognition", Decision.TRANSCRIPT)
    return Grader(speech if transcribes else Grading("text-generation"), [("logits", -1)], cases)


def reference(loop: Any, prompt: Arrays, truth: Arrays) -> Arrays:
    texts = _padded_on_the_right(prompt)
    if transcribes := "eos_token_id" in truth:
        outputs = {"tokens": _transcribe(loop, prompt, truth)}
    else:
        outputs = {"logits": loop.logits_of(texts) if _is_read(prompt) else loop.greedy(prompt, 1, [0])[1]}
    return make_grader(transcribes=transcribes).reference(outputs, texts, truth, whole=False)


def grade(grader: Grader, session: Generator, prompt: Arrays, stored: Arrays) -> None:
    texts, known = _padded_on_the_right(prompt), {name: array for name, array in stored.items() if name.startswith("@")}
    if "@eos_token_id" in known:
        tokens = _transcribe(session, prompt, {name[1:]: array for name, array in known.items()})
        grader.grade(known, {"tokens": tokens}, texts)
        return
    if _is_read(prompt):
        start, tokens = {name: array[:, :1] for name, array in texts.items()}, np.roll(texts["input_ids"], -1, 1)
    else:
        start, tokens = prompt, np.zeros((len(known["@counted"]), 1), np.int64)
    grader.grade(known, {"logits": session.logits_along(start, tokens, list(range(tokens.shape[1])))}, texts)


def _transcribe(session: Generator, prompt: Arrays, settings: Arrays) -> np.ndarray:
    """Greedily, with the model's own suppressed tokens, and up to its end-of-text token."""
    ends = settings["eos_token_id"].tolist()
    extra = {name: settings[name].tolist() for name in _SUPPRESSED if name in settings}
    extra |= {"eos_token_id": ends, "pad_token_id": ends[0]}
    generation = session.generation(prompt, Decoding(int(settings["most_tokens"][0]), extra=extra))
    generation.run()
    tokens = generation.tokens()
    return np.where(np.isin(tokens, ends).cumsum(1) > 0, -1, tokens)


def _is_read(prompt: Arrays) -> bool:
    return DECODER_START not in prompt and "pixel_values" not in prompt


def _padded_on_the_right(prompt: Arrays) -> Arrays:
    if not _is_read(prompt):
        return prompt
    order = np.argsort(prompt["attention_mask"] == 0, axis=1, kind="stable")
    return {name: np.take_along_axis(array, order, 1) for name, array in prompt.items()}
