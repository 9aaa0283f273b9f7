"""A session writes whole answers to the user's examples as a shipped folder would, to be timed and to be judged."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from runner.backends.base import Call
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.job.worker.files import Batches, BatchWriter
from runner.models.checks.answers import Comparison
from runner.models.checks.cases import Cases
from runner.models.checks.judges import Texts, Transcript
from runner.models.prompts import count_tokens
from runner.pipeline.batcher import stack
from runner.pipeline.generation import Generates, Output, Rules, generate_all, refuse_unhonoured, rules_for
from runner.pipeline.records import Arrays, ModelError
from runner.pipeline.whisper import sounding_frames
from runner.schema.answer_metrics import AGREEMENT, AGREEMENT_UNFINISHED
from runner.schema.examples import Grading

_PROMPTS = "prompts.npz"
# Beside a recording's prompt: how long it lasts.
_SECONDS = "@seconds"


def write_prompts(folder: Path, prompts: Iterator[tuple[Arrays, float | None]], *, is_whisper: bool) -> None:
    """Each example alone, with its seconds of audio. Padding is left out, so that an entry's size tells its length."""
    with BatchWriter(folder / _PROMPTS) as entries:
        for prompt, seconds in prompts:
            if is_whisper:
                features = prompt["input_features"]
                prompt = prompt | {"input_features": features[..., : sounding_frames(features)].copy()}
            elif "input_ids" in prompt and "pixel_values" not in prompt:
                is_real = prompt["attention_mask"][0] > 0
                prompt = prompt | {name: prompt[name][:, is_real] for name in ("input_ids", "attention_mask")}
            entries.add(prompt if seconds is None else prompt | {_SECONDS: np.array(seconds)})


def why_it_cannot_write(session: object, cases: Cases) -> str | None:
    if cases.settings.generation is None or cases.settings.reader.text is None:
        return "The model has no tokenizer to write its answers with."
    if not isinstance(runtime := getattr(session, "runtime", None), Generates):
        return "This backend cannot write a whole answer."
    try:
        refuse_unhonoured(cases.settings.generation, runtime.honours)
    except ModelError as error:
        return str(error)
    return None


class Writer:
    def __init__(self, session: object, prepared: Path, batch_size: int, most_tokens: int | None) -> None:
        """Raises Unsupported. Without `most_tokens`, each answer is as long as the folder's."""
        self._cases, self._prompts = Cases(prepared), Batches(prepared / _PROMPTS)
        if reason := why_it_cannot_write(session, self._cases):
            raise Unsupported(f"{reason} Use backend=pytorch.")
        assert self._cases.settings.generation is not None
        self._settings, self._most_tokens = self._cases.settings.generation, most_tokens
        self._runtime: Generates = getattr(session, "runtime")  # noqa: B009  Only some sessions have one.
        sizes = self._prompts.sizes()
        by_length = sorted(range(len(sizes)), key=sizes.__getitem__)
        # The numbers of the examples in each batch, from the shortest on, as a folder gathers them.
        self.batches = [by_length[start : start + batch_size] for start in range(0, len(sizes), batch_size)]

    def call(self, numbers: list[int]) -> tuple[Call, Arrays]:
        """Also returns its longest prompt."""
        prompts, seconds = zip(*map(self._prompt, numbers), strict=True)
        rules, spell = list(map(self._rules, prompts)), self._cases.speller()
        # With beams, and for a recording, the text comes all at once.
        streams = rules[0].beams == 1 and rules[0].whisper is None
        outputs: list[Output] = []
        marks: list[list[float]] = []

        def before() -> None:
            marks[:] = [[] for _ in prompts]
            outputs[:] = [Output(one, spell, _noting_the_time(row)) for one, row in zip(rules, marks, strict=True)]

        def run() -> None:
            generate_all(self._runtime, prompts, rules, outputs)
            for output in outputs:
                output.answer()

        def after(start: float) -> JsonObject:
            lengths = [len(output.tokens) for output in outputs]
            note: JsonObject = {"rows": len(prompts), "answer_tokens": sum(lengths) / len(lengths)}
            note["prompt_tokens"] = sum(count_tokens(prompt) or 0 for prompt in prompts) or None
            if seconds[0] is not None:
                note["audio_s"] = sum(filter(None, seconds))
            if streams:
                note["first_token_s"] = max((row[0] for row in marks if row), default=time.perf_counter()) - start
                longest = marks[lengths.index(max(lengths))]
                note["gaps_s"] = [later - earlier for earlier, later in itertools.pairwise(longest)]
            return note

        def answers() -> list[np.ndarray]:
            before()
            run()
            return [stack([np.array([output.tokens], np.int64) for output in outputs], -1)]

        return Call(run, answers, before, after), prompts[-1]

    def judge(self, progress: Callable[[], object]) -> Comparison:
        """Each example's text against that of the model's own library."""
        assert self._cases.tokenizer is not None
        written: dict[int, Output] = {}
        is_cut: dict[int, bool] = {}
        for numbers in self.batches:
            prompts = [self._prompt(number)[0] for number in numbers]
            rules = list(map(self._rules, prompts))
            outputs = [Output(one, self._cases.tokenizer.decode) for one in rules]
            generate_all(self._runtime, prompts, rules, outputs)
            for number, prompt, one, output in zip(numbers, prompts, rules, outputs, strict=True):
                had_more_room = one.max_new_tokens < rules_for(self._settings, prompt).max_new_tokens
                written[number], is_cut[number] = output, had_more_room and output.finish_reason != "stop"
            progress()
        is_speech = self._cases.settings.reader.kind == "recordings"
        judge = (Transcript if is_speech else Texts)(Grading("text-generation"), self._cases)
        found, unfinished = Comparison(), 0
        for number, (right, case) in enumerate(zip(self._cases.right_answers(), self._cases, strict=False)):
            answer = written[number].answer()
            judge.add(case, right, answer)
            found.texts.append(answer["text"])
            unfinished += is_cut[number] and answer["text"].strip() == right["text"].strip()
        found.scores = judge.scores() | {AGREEMENT_UNFINISHED.name: unfinished / len(written)}
        found.agreement = found.scores.pop(AGREEMENT.name)
        found.changed, found.label_warning = judge.changed(), judge.label_warning()
        found.deviations = judge.ours.deviations.tolist() if judge.ours else []
        return found

    def _rules(self, prompt: Arrays) -> Rules:
        return rules_for(self._settings, prompt, at_most=self._most_tokens)

    def _prompt(self, number: int) -> tuple[Arrays, float | None]:
        prompt = self._prompts[number]
        seconds = float(prompt.pop(_SECONDS)) if _SECONDS in prompt else None
        if whisper := self._settings.whisper:
            features = prompt["input_features"]
            silence = max(whisper.frames - features.shape[-1], 0)
            prompt["input_features"] = np.pad(features, ((0, 0), (0, 0), (0, silence)), mode="edge")
        return prompt, seconds


def _noting_the_time(marks: list[float]) -> Callable[[Output], bool]:
    def watch(output: Output) -> bool:
        marks.append(time.perf_counter())
        return True

    return watch
