"""Checks generated text in two halves: the job's worker collects what it says, and the reference reads that."""

import functools
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runner.backends.base import Continues
from runner.job.worker.files import INPUTS, Batches
from runner.job.worker.setup import ModelRequest, take_cores
from runner.job.worker.timing import LoadedModel
from runner.machine.cores import Placement
from runner.machine.processes.requests import Request, WorkerState
from runner.models.checks.answers import Comparison
from runner.models.checks.continuations import Continuation, Generated, judge_continuations
from runner.models.checks.predictions import Prediction, PredictionTally
from runner.models.prompts import describe_prompts, spare_token, unpadded
from runner.pipeline.records import DECODER_START


@dataclass(frozen=True)
class Continue(Request[list[Continuation]]):
    def run(self, worker: WorkerState) -> list[Continuation]:
        model: LoadedModel = worker.kept
        assert isinstance(model.session, Continues)
        found = []
        for prompt in model.batches:
            found += model.session.continuations(prompt, model.scenario.options.new_tokens)
            worker.progress()
        return found


@dataclass(frozen=True)
class JudgeContinuations(ModelRequest[Comparison]):
    placement: Placement
    continuations: list[Continuation]
    tolerance: float

    def run(self, worker: WorkerState) -> Comparison:
        from runner.models.load import load_model
        from runner.models.tokenizer import load_tokenizer

        take_cores(worker, self.placement, for_torch=True)
        logits_of = functools.partial(_logits_of, worker, load_model(self.spec).module)
        return judge_continuations(self.continuations, load_tokenizer(self.spec), logits_of, self.tolerance)


@dataclass(frozen=True)
class JudgeGenerated(ModelRequest[Comparison]):
    """Finds how much less likely the reference finds each token than its own choice."""

    placement: Placement
    prepared: Path
    answers: list[Generated]
    tolerance: float

    def run(self, worker: WorkerState) -> Comparison:
        import torch

        from runner.models.generate_loop import Loop
        from runner.models.load import load_model
        from runner.models.tokenizer import has_tokenizer, load_tokenizer

        take_cores(worker, self.placement, for_torch=True)
        module, prompts = load_model(self.spec).module, Batches(self.prepared / INPUTS)
        tokenizer = load_tokenizer(self.spec) if has_tokenizer(self.spec) else None
        # Engines that are kept from ending each have their own list of the tokens that end a text.
        ends = {
            *np.ravel(module.generation_config.eos_token_id or []).tolist(),
            *getattr(tokenizer, "all_special_ids", ()),
        }
        if DECODER_START not in prompts[0] and (size := getattr(module.config, "vocab_size", 0)):
            ends.add(spare_token(size, describe_prompts(prompts, 0).tokens))
        if self.answers[0].pieces:
            continuations = [
                Continuation(unpadded(prompts[answer.example])[0], answer.pieces, None, answer.new_tokens)
                for answer in self.answers
            ]
            return judge_continuations(
                continuations, tokenizer, functools.partial(_logits_of, worker, module), self.tolerance, ends
            )
        tally, loop = PredictionTally(), Loop(module, torch.from_numpy)
        for answer in self.answers:
            # llama-server leaves out a token that ends inside a character, and what follows cannot be judged.
            prompt, tokens = prompts[answer.example], list(itertools.takewhile(lambda token: token >= 0, answer.tokens))
            if not tokens:
                continue
            if DECODER_START in prompt or "pixel_values" in prompt:
                logits = loop.logits_along(prompt, np.array([tokens]), list(range(len(tokens))))[0]
            else:
                logits = _logits_of(worker, module, unpadded(prompt)[0] + tokens[:-1], len(tokens))
            for expected, token in zip(logits, tokens, strict=True):
                if (top := expected.argmax()) == token or top not in ends:
                    tally.add(expected, Prediction(token, {}))
            worker.progress()
        return tally.result(self.tolerance)


def _logits_of(worker: WorkerState, module: Any, tokens: list[int], count: int) -> np.ndarray:
    """At the last `count` positions."""
    import torch

    from runner.models.model import to_numpy

    worker.progress()
    with torch.inference_mode():
        return to_numpy(module(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -count:])
