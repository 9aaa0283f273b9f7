"""One call is one forward pass over a batch."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from runner.backends.base import Call, RunsForward, Session
from runner.errors import Unsupported
from runner.job.scenarios.base import Scenario, make_grader
from runner.pipeline.records import Answer

if TYPE_CHECKING:
    import numpy as np

    from runner.models.checks.quality import Grader
    from runner.models.model import Inputs, Model
    from runner.models.reference import ForwardReference
    from runner.models.source import ModelSpec


class Inference(Scenario):
    _examples_reference: tuple[ForwardReference, Grader] | None = None

    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        from runner.models.inputs import make_inputs

        return next(self.batches(model, spec)) if spec.examples else make_inputs(model, spec.shapes, spec.seed)

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        if not spec.examples:
            return super().batches(model, spec)
        from runner.models.preprocessing import Preprocessing

        self.examples = Preprocessing(model, spec)
        return self.examples.batches()

    def choose_timed(self, sizes: Sequence[int], count: int, spec: ModelSpec) -> Sequence[int]:
        return across_sizes(sizes, count) if spec.examples else range(count)

    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        import torch

        from runner.models.model import to_numpy

        if self.examples is None:
            with torch.inference_mode():
                return {name: to_numpy(tensor) for name, tensor in model(inputs.tensors()).items()}
        from runner.models.preprocessing import ExampleBatch
        from runner.models.reference import ForwardReference

        assert isinstance(inputs, ExampleBatch)
        if self._examples_reference is None:
            forward = ForwardReference(model, self.examples, self.known_outputs)
            self._examples_reference = forward, make_grader(self.examples.grading)
        reference, grader = self._examples_reference
        if reference.has_enough_outputs:
            return grader.without_outputs(reference.names, inputs.row_info)
        return grader.reference(reference.outputs(inputs), inputs.arrays, inputs.row_info)

    def right_answers(self, model: Model) -> Iterator[Answer]:
        return self._examples_reference[0].answers() if self._examples_reference else iter(())

    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        if not isinstance(session, RunsForward):
            raise Unsupported("This backend has no forward pass. Choose another scenario.")
        return session.forward(inputs)


def across_sizes(sizes: Sequence[int], count: int) -> list[int]:
    """Evenly from the smallest batch to the largest, so that a few long texts count for as much as in the whole file.

    Their order is mixed, so that any few calls are a fair sample. It is the same for the job and its baseline.
    """
    by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
    chosen = [by_size[int((step + 0.5) * len(sizes) / count)] for step in range(count)]
    random.Random(0).shuffle(chosen)
    return chosen


PLUGIN = Inference
