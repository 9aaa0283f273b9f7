"""One call is one forward pass over a batch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from runner.backends.base import Call, RunsForward, Session
from runner.errors import Unsupported
from runner.scenarios.base import Scenario, make_grader

if TYPE_CHECKING:
    import numpy as np

    from runner.checks.quality import Grader
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec


class Inference(Scenario):
    _grader: Grader | None = None

    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        from runner.models.inputs import make_inputs

        return next(self.batches(model, spec)) if spec.examples else make_inputs(model, spec.shapes, spec.seed)

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        if not spec.examples:
            return super().batches(model, spec)
        from runner.models.preprocessing import Preprocessing

        self.examples = Preprocessing(model, spec)
        return self.examples.batches()

    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        import torch

        from runner.models.model import to_numpy

        with torch.inference_mode():
            outputs = {name: to_numpy(tensor) for name, tensor in model(inputs.tensors()).items()}
        if not inputs.truth:
            return outputs
        self._grader = self._grader or make_grader(model.grading(has_examples=True))
        return self._grader.reference(outputs, inputs.arrays, inputs.truth)

    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        if not isinstance(session, RunsForward):
            raise Unsupported("This backend has no forward pass. Choose another scenario.")
        return session.forward(inputs)


PLUGIN = Inference
