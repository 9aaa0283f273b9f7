"""One call generates an exact number of tokens for each of a batch of prompts. See also `WholeAnswers`."""

from __future__ import annotations

import dataclasses
import itertools
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from runner.backends._engine import Engine
from runner.backends.base import (
    Backend,
    Call,
    Converts,
    ConvertsGenerator,
    Export,
    Generates,
    Generator,
    Predicts,
    Session,
)
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.job.scenarios.base import Check, Scenario
from runner.job.scenarios.inference import across_sizes
from runner.machine.clock import time_call
from runner.models.checks.cases import Cases
from runner.models.checks.predictions import COMPARED_ROWS
from runner.models.decoding import Decoding, Generation
from runner.pipeline.records import Answer
from runner.pipeline.settings import Settings
from runner.schema.answer_metrics import EQUAL_TOKENS, NEXT_TOKEN_AGREEMENT
from runner.schema.generation import GenerationOptions

if TYPE_CHECKING:
    import numpy as np

    from runner.job.scenarios._writing import Writer
    from runner.machine.cores import Placement
    from runner.models.checks.answers import Comparison
    from runner.models.model import Inputs, Model
    from runner.models.preprocessing import Preprocessing
    from runner.models.source import ModelSpec

# A thousand steps' logits would take hundreds of megabytes for each prompt.
_CHECKED_STEPS = 64
# The first batches, which of made-up prompts are the longest and the shortest.
_CHECKED_BATCHES = 2
_TIMED_EXAMPLE_BATCHES = 8


class GenerationScenario(Scenario):
    Options = GenerationOptions
    generates = True
    exports_exact_shapes = False
    options: GenerationOptions
    _seed = 0
    _referenced = 0
    # Whether Whisper's prepared prompts name the language that it hears.
    detects_language = True

    def choose_timed(self, sizes: Sequence[int], count: int, spec: ModelSpec) -> Sequence[int]:
        return across_sizes(sizes, count) if spec.examples else range(count)

    def timed_batches(self, spec: ModelSpec) -> int:
        return _TIMED_EXAMPLE_BATCHES if spec.examples else self.options.num_lengths

    def admit(self, backend: Backend) -> None:
        if backend.options.adapter and backend.options.adapter["strategy"].endswith("_tuning"):
            raise Unsupported("Prefix and prompt tuning do not generate here. Use lora or ia3, or another scenario.")
        if not isinstance(backend, Generates):
            raise Unsupported(f"backend={backend.options.name} cannot generate. Use scenario=inference.")
        if backend.needs_whole_answers and not self.options.whole_answers:
            raise Unsupported("backend.prompt_lookup is timed on real answers. Add scenario.whole_answers=true.")
        if isinstance(backend, Engine):
            backend.admit_decoding(self._decoding())

    def imports(self, backend: Backend) -> tuple[tuple[str, ...], ...]:
        return cast("Generates", backend).generation_imports

    def reference_options(self) -> JsonObject:
        lengths = [
            self._lengths(),
            self.options.pad_to_multiple_of,
            self.options.whole_answers,
            self.options.exact_settings(),
        ]
        return {"lengths": lengths, "decoding": dataclasses.asdict(self._repeatable()), **self.generation_changes()}

    def export_options(self, backend: Backend) -> JsonObject:
        return {"use_cache": backend.options.use_cache} if isinstance(backend, ConvertsGenerator) else {}

    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        from runner.models.prompt_builder import make_prompt

        if spec.examples:
            return next(self.batches(model, spec))
        if self.options.whole_answers:
            raise Unsupported("scenario.whole_answers needs examples to answer. Give some with inputs=FILE.")
        return make_prompt(model, spec, self.options.new_tokens, self.options.pad_to_multiple_of)

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        return self._users_prompts(model, spec) if spec.examples else self._made_up_prompts(model, spec)

    def read_examples(self, model: Model, spec: ModelSpec) -> Preprocessing:
        from runner.models.preprocessing import Preprocessing

        room = self.options.new_tokens + (self.options.pad_to_multiple_of or 1) - 1
        return Preprocessing(model, spec, room, self.shipped_changes())

    def _users_prompts(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        from runner.models.prompt_builder import as_prompt

        self.examples = self.read_examples(model, spec)
        self.examples.detects_language = self.detects_language
        for batch in self.examples.batches():
            yield as_prompt(model, batch, self._new_tokens, self.options.pad_to_multiple_of)

    def save_examples(self, folder: Path) -> None:
        from runner.job.scenarios._writing import write_prompts

        super().save_examples(folder)
        assert self.examples is not None and self.examples.settings.generation is not None
        write_prompts(folder, self.examples.prompts(), is_whisper=bool(self.examples.settings.generation.whisper))

    def _made_up_prompts(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        for number, length in enumerate(self._lengths()):
            shapes = dataclasses.replace(spec.shapes, sequence_length=length)
            prompt = self.inputs(model, dataclasses.replace(spec, shapes=shapes, seed=spec.seed + number))
            if (self.options.min_sequence_length or self.options.pad_to_multiple_of) and (
                "input_ids" not in prompt.arrays or (number and model.inputs is not None)
            ):
                raise Unsupported(
                    "The length of this model's prompts cannot be chosen. "
                    "Drop scenario.min_sequence_length and scenario.pad_to_multiple_of."
                )
            yield prompt

    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        import torch

        from runner.job.scenarios import _reading as reading
        from runner.models.generate_loop import Loop

        loop = Loop(model.module, torch.from_numpy)
        self._referenced += 1
        is_read = inputs.row_info and reading.is_read(inputs.arrays)
        read = reading.reference(loop, inputs.arrays, inputs.row_info) if is_read else {}
        if self._referenced > _CHECKED_BATCHES:
            return read
        prompt = _first_rows(inputs.arrays, COMPARED_ROWS) if inputs.row_info else inputs.arrays
        tokens, logits = loop.greedy(prompt, self._new_tokens, self._checked_steps())
        decoding = self._repeatable()
        plain = decoding == Decoding(decoding.new_tokens)
        chosen = tokens if plain else _generate(loop.generation(prompt, decoding))
        return {"logits": logits, "greedy": tokens, "chosen": chosen, **read}

    def right_answers(self, model: Model) -> Iterator[Answer]:
        from runner.models.library_answers import Library
        from runner.models.reference import confirm_tokens, generated, named_sample

        if examples := self.examples:
            library = Library(model, examples.spec, examples.settings)
            confirm_tokens(library, examples.reader, named_sample(examples))
            if examples.settings.reader.text:
                most = self._most_judged(examples.settings)
                yield from generated(
                    library, examples.reader, examples.records, self.shipped_changes(), most, self.known_outputs
                )

    def generation_changes(self) -> JsonObject:
        beams = {"num_beams": self.options.num_beams} if self.options.strategy == "beam" else {}
        return self.options.generate_kwargs | beams

    def export(self, backend: Converts, model: Model, example: Inputs, folder: Path) -> Export:
        if "pixel_values" in example.arrays and not model.module.config.is_encoder_decoder:
            raise Unsupported("A vision-language model generates from an image on PyTorch only. Use backend=pytorch.")
        if isinstance(backend, ConvertsGenerator):
            return backend.export_generator(model, example, folder)
        return backend.export(model, example, folder)

    def load(self, backend: Backend, spec: ModelSpec, export: Path | None, placement: Placement) -> Session:
        self._seed = spec.seed
        return cast("Generates", backend).load_generator(spec, export, placement)

    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        from runner.models.prompts import count_tokens

        generation = cast("Generator", session).generation(self._padded(inputs), self._decoding())
        prompt_tokens, wanted = count_tokens(inputs), self._new_tokens

        def after(start: float) -> JsonObject:
            if generation.lengths:
                lengths = generation.lengths()
                rows, count = len(lengths), statistics.mean(lengths)
            else:
                rows, count = generation.tokens().shape
                if count != wanted or not (generation.first_token or len(generation.marks) == wanted):
                    raise JobError(f"Asked for {wanted} new tokens, but got {count} in {len(generation.marks)} steps.")
            note: JsonObject = {"rows": rows, "prompt_tokens": prompt_tokens, "new_tokens": count}
            if marks := generation.marks:
                note["first_token_s"] = marks[0] - start
                note["gaps_s"] = [later - earlier for earlier, later in itertools.pairwise(marks)]
            return note

        one = generation.first_token
        later = None if one is None else lambda: {"first_token_s": time_call(one)}
        return Call(generation.run, lambda: [_generate(generation)], generation.before, after, later)

    def check(self, check: Check) -> Comparison:
        """The logits decide the status, and the whole texts give the agreement."""
        from runner.job.scenarios._writing import why_it_cannot_write

        found = self._check_logits(check)
        is_speech = check.examples.settings.reader.kind == "recordings" and check.examples.settings.reader.text
        if not check.examples or found.relative_error is None:
            return found
        if why_it_cannot_write(check.session, check.examples) and not is_speech:
            return found
        texts = self._writer(check.session).judge(check.progress)
        if found.agreement is not None and not check.examples.settings.reader.decoder_start:
            texts.scores[NEXT_TOKEN_AGREEMENT.name] = found.agreement
        texts.scores |= {name: score for name, score in found.scores.items() if not name.startswith("agreement_")}
        texts.max_abs_error, texts.relative_error = found.max_abs_error, found.relative_error
        return dataclasses.replace(texts, mismatch=found.mismatch, remedy=found.remedy)

    def _check_logits(self, check: Check) -> Comparison:
        """With the reference's tokens fed back, so that one near-tie does not fail a right runtime."""
        import numpy as np

        from runner.job.scenarios import _reading as reading
        from runner.job.scenarios._predicting import PredictionCheck

        session: Generator = check.session
        grader, equal = reading.make_grader(check.examples), []
        sparse = PredictionCheck(session, check.examples) if isinstance(session, Predicts) else None
        for index, (inputs, reference) in enumerate(check.cases):
            is_read = check.examples and reading.is_read(inputs)
            if is_read and sparse:
                sparse.read(inputs, reference)
            elif is_read:
                reading.grade(grader, session, inputs, reference)
            elif index >= _CHECKED_BATCHES:
                break
            if index >= _CHECKED_BATCHES:
                continue
            prompt = self._padded(_first_rows(inputs, len(reference["greedy"])))
            if sparse:
                sparse.follow(prompt, reference, self._checked_steps())
            else:
                logits = session.logits_along(prompt, reference["greedy"], self._checked_steps())
                grader.tally.add({"logits": reference["logits"]}, [logits])
            tokens = _generate(session.generation(prompt, self._repeatable()))
            equal.append((tokens == reference["chosen"]).ravel())
        comparison = (sparse or grader).result(check.tolerance)
        comparison.scores[EQUAL_TOKENS.name] = float(np.concatenate(equal).mean())
        return comparison

    def _most_judged(self, settings: Settings) -> int | None:
        """Of each answer's tokens. Some language models never end a text, which would take hours to compare."""
        return None if settings.reader.kind == "recordings" else self.options.new_tokens

    def _writer(self, session: Session) -> Writer:
        from runner.job.scenarios._writing import Writer

        most = self._most_judged(Cases(self.setup.prepared).settings)
        return Writer(session, self.setup.prepared, self.options.input_shapes.batch_size, most)

    @property
    def _new_tokens(self) -> int:
        return self.options.new_tokens

    def _decoding(self) -> Decoding:
        options = self.options
        decoding = Decoding(self._new_tokens, extra=options.generate_kwargs)
        if options.strategy == "sample":
            sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p")}
            return dataclasses.replace(decoding, sample=True, seed=self._seed, **sampling)
        return dataclasses.replace(decoding, num_beams=options.num_beams if options.strategy == "beam" else 1)

    def _repeatable(self) -> Decoding:
        """Runtimes draw different random numbers, so a job that samples is compared on its greedy tokens."""
        return Decoding(self._new_tokens) if self.options.strategy == "sample" else self._decoding()

    def _padded(self, prompt: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The reference gets no padding, so the check also shows that padding changes no answer."""
        from runner.models.prompts import pad

        return pad(prompt, self.options.pad_to_multiple_of)

    def _lengths(self) -> list[int]:
        """Long and short in turn, so that any few calls are a fair sample."""
        longest = self.options.input_shapes.sequence_length
        rising = _spread(self.options.min_sequence_length or longest, longest, self.options.num_lengths)
        in_turn = [length for pair in zip(reversed(rising), rising, strict=True) for length in pair]
        return in_turn[: len(rising)]

    def _checked_steps(self) -> list[int]:
        return _spread(0, self._new_tokens - 1, _CHECKED_STEPS)


def _first_rows(prompt: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    if {"pixel_values", "input_ids"} <= prompt.keys():  # A text may have several rows of image.
        return prompt
    return {name: array[:count] for name, array in prompt.items()}


def _spread(low: int, high: int, count: int) -> list[int]:
    return sorted({low + round(index * (high - low) / (count - 1)) for index in range(count)})


def _generate(generation: Generation) -> np.ndarray:
    if generation.before:
        generation.before()
    generation.run()
    return generation.tokens()


PLUGIN = GenerationScenario
