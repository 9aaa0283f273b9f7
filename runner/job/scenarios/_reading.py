"""How a generator is graded on all of the user's examples, without generating from each.

A decoder reads each text token by token, through its cache, which gives agreement and perplexity. An encoder-decoder
and a vision-language model are graded on their first token, and a speech model on its whole transcript, which
it writes as a shipped folder would.
"""

from typing import Any

import numpy as np

from runner.backends.base import Generator
from runner.errors import Unsupported
from runner.models.checks.cases import Cases
from runner.models.checks.quality import Grader
from runner.pipeline.generation import Generates, Output, refuse_unhonoured, rules_for
from runner.pipeline.records import DECODER_START, Answer, Arrays, ModelError
from runner.schema.examples import Decision, Grading

# In a reference, before a row's number and an input's name: that recording, whole and alone.
_RECORDING = "recording"


def transcribes(cases: Cases) -> bool:
    reader = cases.settings.reader
    return reader.kind == "recordings" and reader.text is not None


def make_grader(cases: Cases | None = None) -> Grader:
    speech = Grading("automatic-speech-recognition", Decision.TRANSCRIPT)
    return Grader(speech if cases and transcribes(cases) else Grading("text-generation"), [("logits", -1)], cases)


def whole_recordings(rows: list[Arrays]) -> Arrays:
    return {f"{_RECORDING} {row} {name}": array for row, inputs in enumerate(rows) for name, array in inputs.items()}


def reference(loop: Any, prompt: Arrays, row_info: Arrays) -> Arrays:
    if any(name.startswith(_RECORDING) for name in row_info):
        return {f"@{name}": array for name, array in row_info.items()}
    texts = _padded_on_the_right(prompt)
    outputs = {"logits": loop.logits_of(texts) if _is_read(prompt) else loop.greedy(prompt, 1, [0])[1]}
    return make_grader().reference(outputs, texts, row_info, whole=False)


def grade(grader: Grader, session: Generator, prompt: Arrays, stored: Arrays, cases: Cases) -> None:
    texts = _padded_on_the_right(prompt)
    known = {name: array for name, array in stored.items() if name.startswith("@")}
    if transcribes(cases):
        for row in np.flatnonzero(known["@counted"]):
            prefix = f"@{_RECORDING} {row} "
            recording = {name.removeprefix(prefix): array for name, array in known.items() if name.startswith(prefix)}
            grader.grade_answer(_transcribe(session, recording, cases))
        return
    if _is_read(prompt):
        start, tokens = {name: array[:, :1] for name, array in texts.items()}, np.roll(texts["input_ids"], -1, 1)
    else:
        start, tokens = prompt, np.zeros((len(known["@counted"]), 1), np.int64)
    grader.grade(known, {"logits": session.logits_along(start, tokens, list(range(tokens.shape[1])))}, texts)


def _transcribe(session: Generator, recording: Arrays, cases: Cases) -> Answer:
    settings, tokenizer = cases.settings.generation, cases.tokenizer
    assert settings is not None and tokenizer is not None
    if not isinstance(runtime := getattr(session, "runtime", None), Generates):
        raise Unsupported("This backend cannot write a whole transcript. Drop `inputs`, or use another backend.")
    try:
        refuse_unhonoured(settings, runtime.honours)
    except ModelError as error:
        raise Unsupported(f"{error} Use backend=pytorch.") from error
    rules = rules_for(settings, recording)
    output = Output(rules, tokenizer.decode)
    runtime.generate(recording, rules, output)
    return output.answer()


def _is_read(prompt: Arrays) -> bool:
    return DECODER_START not in prompt and "pixel_values" not in prompt


def _padded_on_the_right(prompt: Arrays) -> Arrays:
    if not _is_read(prompt):
        return prompt
    order = np.argsort(prompt["attention_mask"] == 0, axis=1, kind="stable")
    return {name: np.take_along_axis(array, order, 1) for name, array in prompt.items()}
