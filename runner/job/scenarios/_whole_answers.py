"""One call writes the whole answers to a batch of the user's examples, as a shipped folder would."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends.base import Call, Session
from runner.errors import Unsupported
from runner.job.scenarios.base import Scenario
from runner.job.scenarios.generation import GenerationScenario
from runner.job.scenarios.inference import across_sizes
from runner.models.checks.cases import Cases
from runner.pipeline.generation import rules_for
from runner.pipeline.records import Arrays
from runner.pipeline.settings import Settings
from runner.schema.generation import GenerationOptions

if TYPE_CHECKING:
    from runner.job.worker.files import Batches
    from runner.models.model import Model
    from runner.models.prompts import PromptFacts
    from runner.models.source import ModelSpec

# Whole answers differ more in their times. Of this many, the longest stands at the 95th percentile or beyond.
_TIMED_ANSWERS, _FEWEST_TIMED_BATCHES = 20, 4
# Beside whole answers, the logits are compared over this many tokens.
_COMPARED_TOKENS = 16


class WholeAnswers(GenerationScenario):
    # Whole answers come from prompts of their own. The prepared batches only serve to compare the logits.
    detects_language = False

    def as_sent(self, prompts: PromptFacts) -> PromptFacts:
        import numpy as np

        if not (self.options.whole_answers and (settings := Cases(self.setup.prepared).settings.generation)):
            return prompts
        shortest = {"input_ids": np.zeros((1, 1))}
        return dataclasses.replace(prompts, new_tokens=rules_for(settings, shortest).max_new_tokens)

    def calls(self, session: Session, batches: Batches, spec: ModelSpec) -> tuple[list[Call], list[Arrays]]:
        from runner.job.scenarios._writing import why_it_cannot_write

        if reason := why_it_cannot_write(session, Cases(self.setup.prepared)):
            raise Unsupported(f"{reason} Use backend=pytorch, or add scenario.whole_answers=false.")
        writer, size = self._writer(session), spec.shapes.batch_size
        # Throughput is counted by the batch size, so a last batch that is not full is not timed.
        full = [numbers for numbers in writer.batches if len(numbers) == size] or [(writer.batches[0] * size)[:size]]
        count = min(max(_TIMED_ANSWERS // size, _FEWEST_TIMED_BATCHES), len(full))
        timed = [writer.call(full[number]) for number in across_sizes(range(len(full)), count)]
        return [call for call, _ in timed], [prompt for _, prompt in timed]

    def bind_again(self, session: Session, call: Call, inputs: Arrays) -> Call:
        return call

    def _most_judged(self, settings: Settings) -> int | None:
        return None

    @property
    def _new_tokens(self) -> int:
        return _COMPARED_TOKENS


def for_model(scenario: Scenario, model: Model, spec: ModelSpec) -> Scenario:
    """`scenario`, or whole answers in its place. By default, that depends on the model."""
    if not (isinstance(scenario, GenerationScenario) and spec.examples):
        return scenario
    # Reading the examples takes a while, and only a model with an encoder needs it here.
    has_encoder = getattr(getattr(model.module, "config", None), "is_encoder_decoder", False)
    settings = scenario.read_examples(model, spec).settings if has_encoder else Settings()
    return WholeAnswers(scenario.options) if _is_whole(scenario.options, settings) else scenario


def for_prepared(scenario: Scenario, prepared: Path) -> Scenario:
    """The same choice, once the examples are prepared."""
    if isinstance(scenario, GenerationScenario) and _is_whole(scenario.options, Cases(prepared).settings):
        return WholeAnswers(scenario.options)
    return scenario


def _is_whole(options: GenerationOptions, settings: Settings) -> bool:
    if options.whole_answers is not None:
        return options.whole_answers
    return bool(settings.reader.decoder_start and settings.reader.text and not options.exact_settings())
