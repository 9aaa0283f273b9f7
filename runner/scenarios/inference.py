"""One call is one forward pass over a batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.backends.base import Call, RunsForward, Session
from runner.errors import Unsupported
from runner.scenarios.base import Scenario

if TYPE_CHECKING:
    import numpy as np

    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec


class Inference(Scenario):
    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        from runner.models.inputs import make_inputs

        return make_inputs(model, spec.shapes, spec.seed)

    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        import torch

        from runner.models.model import to_numpy

        with torch.inference_mode():
            return {name: to_numpy(tensor) for name, tensor in model(inputs.tensors()).items()}

    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        if not isinstance(session, RunsForward):
            raise Unsupported("This backend has no forward pass. Choose another scenario.")
        return session.forward(inputs)


PLUGIN = Inference
