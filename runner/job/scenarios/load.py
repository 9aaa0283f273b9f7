"""Each request is one example, for a forward pass or a generation. runner.job.methods.load sends them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from runner.errors import Unsupported
from runner.job.scenarios.base import Scenario
from runner.job.scenarios.generation import GenerationScenario
from runner.job.scenarios.inference import Inference
from runner.schema.generation import GenerationOptions
from runner.schema.load import LoadOptions

if TYPE_CHECKING:
    from runner.models.model import Inputs, Model
    from runner.models.prompts import PromptFacts
    from runner.models.source import ModelSpec

# Made-up requests differ, so that an answer which goes to the wrong request shows.
_MADE_UP = 8


class _Requests(Scenario):
    traffic: LoadOptions

    @property
    def batch_size_varies(self) -> bool:
        return self.traffic.max_batch_size > 1

    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        if model.inputs and self.batch_size_varies:
            return next(self._rows(model))
        return super().inputs(model, spec)  # type: ignore[safe-super]  # Its subclasses have a second base.

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        if model.inputs and self.batch_size_varies:
            return self._rows(model)
        if spec.examples or model.inputs:
            return super().batches(model, spec)
        return (self.inputs(model, dataclasses.replace(spec, seed=spec.seed + number)) for number in range(_MADE_UP))

    def _rows(self, model: Model) -> Iterator[Inputs]:
        """A model's function has been asked for a full batch, and each of its rows is a request."""
        assert model.inputs is not None
        whole, size = model.inputs, self.traffic.max_batch_size
        if any(array.shape[:1] != (size,) for array in whole.arrays.values()):
            raise Unsupported(
                "Requests are batched along the first axis. Let each input of the model's function have "
                "shapes['batch_size'] rows, or drop scenario.max_batch_size."
            )
        for row in range(size):
            arrays = {name: array[row : row + 1] for name, array in whole.arrays.items()}
            yield dataclasses.replace(whole, arrays=arrays, shapes=whole.shapes | {"batch_size": 1})


class InferenceRequests(_Requests, Inference):
    Options = LoadOptions

    def __init__(self, options: LoadOptions) -> None:
        super().__init__(options)
        self.traffic = options

    @classmethod
    def of(cls, options: Any) -> Scenario:
        return (GenerationRequests if options.request == "generation" else cls)(options)


class GenerationRequests(_Requests, GenerationScenario):
    def __init__(self, options: LoadOptions) -> None:
        shared = {name: getattr(options, name) for name in ("input_shapes", "new_tokens", "memory", "energy")}
        super().__init__(GenerationOptions(**shared, whole_answers=False))
        self.traffic = options

    def timed_batches(self, spec: ModelSpec) -> int:
        """One at a time, that is. Under load, all examples are sent."""
        return 2

    def as_sent(self, prompts: PromptFacts) -> PromptFacts:
        most = self.traffic.max_batch_size
        return dataclasses.replace(prompts, rows=most, padded=prompts.padded or most > 1, concurrent=True)


PLUGIN = InferenceRequests
