"""The export itself is measured. One call is a forward pass of what it wrote."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from runner.errors import Unsupported, short_message
from runner.job.scenarios.base import Check
from runner.job.scenarios.inference import Inference
from runner.schema.answer_metrics import DYNAMIC_MAX_ABS_ERROR, DYNAMIC_RELATIVE_ERROR
from runner.schema.export import ExportOptions
from runner.status import Stage

if TYPE_CHECKING:
    from runner.models.checks.answers import Comparison
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

# What the second shape adds to each size. No two are equal, so an export that ties two sizes together shows.
_STEPS = {
    "batch_size": 1,
    "sequence_length": 5,
    "decoder_sequence_length": 3,
    "num_choices": 2,
    "height": 32,
    "width": 64,
    "audio_sequence_length": 3200,
    "nb_max_frames": 20,
}


class ExportScenario(Inference):
    Options = ExportOptions
    measures_export = True
    stages: ClassVar[dict[Stage, Stage]] = {Stage.REFERENCE: Stage.EAGER, Stage.BASELINE: Stage.EAGER}
    options: ExportOptions

    @property
    def dynamic(self) -> bool:
        return self.options.dynamic

    def timed_batches(self, spec: ModelSpec) -> int:
        return 1

    def reference_options(self) -> dict[str, bool]:
        return {"dynamic": self.dynamic}

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        first = self.inputs(model, spec)
        yield first
        if self.dynamic:
            yield _of_transformers(model, spec, first) if model.inputs is None else _of_function(model, spec, first)

    def check(self, check: Check) -> Comparison:
        first, *others = check.cases
        comparison = super().check(dataclasses.replace(check, cases=[first]))
        if not others:
            return comparison
        try:
            second = super().check(dataclasses.replace(check, calls=[], cases=others))
        except Exception as error:
            traceback.print_exc()
            problem: str | None = f"The export does not take it: {short_message(error)}"
            remedy = ""
        else:
            problem, remedy = second.mismatch, second.remedy
            if second.max_abs_error is not None and second.relative_error is not None:
                comparison.scores[DYNAMIC_MAX_ABS_ERROR.name] = second.max_abs_error
                comparison.scores[DYNAMIC_RELATIVE_ERROR.name] = second.relative_error
        if problem and not comparison.mismatch:
            shape = next(iter(others[0][0].values())).shape
            comparison.mismatch = f"On the second shape, {'×'.join(map(str, shape))}. {problem}"
            comparison.remedy = remedy
        return comparison


def _of_transformers(model: Model, spec: ModelSpec, first: Inputs) -> Inputs:
    from runner.models.inputs import make_inputs

    free = {name for axes in first.dynamic_axes.values() for name in axes.values()}
    larger = {name: first.shapes[name] + _STEPS[name] for name in free}
    try:
        return make_inputs(model, dataclasses.replace(spec.shapes, **larger), spec.seed + 1)
    except Unsupported:  # A length is at the model's limit.
        shorter = {name: max(1, first.shapes[name] - _STEPS[name]) for name in free if name.endswith("sequence_length")}
        return make_inputs(model, dataclasses.replace(spec.shapes, **larger | shorter), spec.seed + 1)


def _of_function(model: Model, spec: ModelSpec, first: Inputs) -> Inputs:
    """Only the inputs of a second call count. Where other sizes would change the module too, only the batch grows."""
    from runner.models.load import load_model

    def layout(made: Model) -> list[tuple[int, ...]]:
        return [tuple(tensor.shape) for tensor in made.module.state_dict().values()]

    given = {name: size + _STEPS[name] for name in _STEPS if (size := getattr(spec.shapes, name))}
    for sizes in (given, {"batch_size": given["batch_size"]}):
        other = load_model(dataclasses.replace(spec, shapes=dataclasses.replace(spec.shapes, **sizes)))
        assert other.inputs is not None
        shapes = [[array.shape for array in inputs.arrays.values()] for inputs in (first, other.inputs)]
        if layout(other) == layout(model) and shapes[0] != shapes[1]:
            return other.inputs
    raise Unsupported(
        f"{spec.source.function}(shapes) gives no inputs of another size for the same module, so there is no second "
        'shape. Make them follow shapes["batch_size"], or drop scenario.dynamic.'
    )


PLUGIN = ExportScenario
