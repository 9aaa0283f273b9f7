"""Steps that build the PyTorch model without timing it: inputs, the reference, and conversion."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.backends import make_backend
from runner.backends.base import Converts
from runner.errors import JobError, Unsupported
from runner.measure import memory
from runner.measure.cores import Placement, pin
from runner.models.function import function_fingerprint
from runner.models.inputs import EXPORT_SHAPES, make_inputs
from runner.models.load import load_model
from runner.models.model import Inputs, Model
from runner.models.source import ModelSpec
from runner.scenarios import make_scenario
from runner.scenarios.base import Scenario
from runner.schema.groups import InputShapes
from runner.schema.option import from_dict
from runner.worker.files import INPUTS, REFERENCE, BatchWriter
from runner.worker.steps import Steps


def fingerprint(steps: Steps, spec: dict[str, Any]) -> dict[str, str]:
    wanted = from_dict(ModelSpec, spec)
    return {"fingerprint": function_fingerprint(wanted, load_model(wanted))}


def check_limits(steps: Steps, spec: dict[str, Any], scenario: dict[str, Any]) -> None:
    wanted = from_dict(ModelSpec, spec)
    make_scenario(scenario).inputs(load_model(wanted, skeleton=True), wanted)


def reference(
    steps: Steps, spec: dict[str, Any], scenario: dict[str, Any], placement: dict[str, Any], check: bool, folder: str
) -> dict[str, Any]:
    """Writes the inputs and, if they will be checked, the right answers. Returns facts about the model."""
    _take_place(placement)
    wanted, work = from_dict(ModelSpec, spec), make_scenario(scenario)
    steps.settle()
    memory.reset_peak()
    level = memory.resident_bytes()
    model = load_model(wanted, skeleton=True)
    inputs = work.inputs(model, wanted)
    if check and model.inputs is None:
        model = load_model(wanted)
    with BatchWriter(Path(folder, INPUTS)) as batches, BatchWriter(Path(folder, REFERENCE)) as references:
        for index, batch in enumerate(work.batches(model, wanted)):
            batches.add(batch.arrays)
            if check and index < work.checked_batches:
                steps.progress(None if index else "reference")
                references.add(_finite(_answers(work, model, batch, wanted)))
    parameters = sum(tensor.numel() for tensor in model.module.parameters())
    return {
        "task": model.task,
        "architecture": type(model.module).__name__,
        "saved_as": model.saved_as,
        "module": type(model.module).__module__,
        "parameters": parameters,
        "generates": model.generates,
        "random_parameters": model.random_parameters,
        "shapes": inputs.shapes,
        "inputs": {name: list(array.shape) for name, array in inputs.arrays.items()},
        # What one more PyTorch worker with this model would take.
        "level_bytes": level,
        "footprint_bytes": max(memory.peak_bytes() - level, 4 * parameters),
    }


def _finite(answers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    numbers = [array for array in answers.values() if array.dtype.kind == "f"] or answers.values()
    if not any(np.isfinite(array).any() for array in numbers):
        raise JobError(
            "The reference holds no finite number, so nothing can be checked. Mend the model, or set check=false."
        )
    return answers


def _answers(work: Scenario, model: Model, inputs: Inputs, spec: ModelSpec) -> dict[str, np.ndarray]:
    """A config states only some of a model's limits on images and audio. The rest show when its own sizes work."""
    try:
        return work.reference(model, inputs)
    except (ValueError, RuntimeError, AssertionError) as error:
        own = InputShapes(spec.shapes.batch_size, spec.shapes.sequence_length)
        usual = work.inputs(model, dataclasses.replace(spec, shapes=own))
        changed = {name: size for name, size in inputs.shapes.items() if usual.shapes.get(name) != size}
        if not changed or "allocate memory" in str(error):
            raise
        work.reference(model, usual)
        asked = ", ".join(f"{name}={size} (its own is {usual.shapes.get(name)})" for name, size in changed.items())
        raise Unsupported(f"The model does not take {asked}: {str(error).splitlines()[0]}") from error


def export(
    steps: Steps,
    spec: dict[str, Any],
    backend: dict[str, Any],
    scenario: dict[str, Any],
    placement: dict[str, Any],
    exact: bool,
    folder: str,
) -> dict[str, Any]:
    """Converts for any shape or, if `exact`, for the spec's alone."""
    _take_place(placement)
    wanted, converter = from_dict(ModelSpec, spec), make_backend(backend)
    assert isinstance(converter, Converts)
    steps.settle()
    memory.reset_peak()
    level = memory.resident_bytes()
    model = load_model(wanted)
    example = make_inputs(model, wanted.shapes if exact else EXPORT_SHAPES, wanted.seed)
    if exact:
        example = dataclasses.replace(example, dynamic_axes={name: {} for name in example.arrays})
    steps.progress(None)
    start = time.perf_counter()
    written = make_scenario(scenario).export(converter, model, example, Path(folder))
    return {
        **dataclasses.asdict(written),
        "export_s": time.perf_counter() - start,
        "peak_bytes": memory.peak_bytes() - level,
    }


def _take_place(placement: dict[str, Any]) -> None:
    place = from_dict(Placement, placement)
    pin(place.cores)
    torch.set_num_threads(min(place.threads, len(place.cores)))
