"""The two halves of a server's check: its worker collects what it says, and the reference's worker reads that."""

from dataclasses import dataclass

from runner.backends.base import Continues
from runner.checks.answers import Comparison
from runner.checks.continuations import Continuation, judge_continuations
from runner.machine.cores import Placement
from runner.models.source import ModelSpec
from runner.processes.requests import Imports, Request, WorkerState
from runner.worker.setup import model_imports, take_cores
from runner.worker.timing import LoadedModel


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
class JudgeContinuations(Request[Comparison]):
    spec: ModelSpec
    placement: Placement
    continuations: list[Continuation]
    tolerance: float

    @property
    def imports(self) -> Imports:
        return model_imports(self.spec)

    def run(self, worker: WorkerState) -> Comparison:
        import numpy as np
        import torch

        from runner.models.load import load_model
        from runner.models.model import to_numpy
        from runner.models.texts import load_tokenizer

        take_cores(worker, self.placement, for_torch=True)
        module = load_model(self.spec).module

        def logits_of(tokens: list[int], count: int) -> np.ndarray:
            worker.progress()
            with torch.inference_mode():
                return to_numpy(module(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -count:])

        return judge_continuations(self.continuations, load_tokenizer(self.spec), logits_of, self.tolerance)
