"""Steps that build the PyTorch model without timing it: for its inputs, and for the reference."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.errors import JobError, Unsupported
from runner.machine import memory
from runner.machine.cores import Placement, pin
from runner.models.function import function_fingerprint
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


def count_parameters(steps: Steps, spec: dict[str, Any]) -> dict[str, int]:
    module = load_model(from_dict(ModelSpec, spec), skeleton=True).module
    return {"count": sum(tensor.numel() for tensor in module.parameters())}


def reference(
    steps: Steps, spec: dict[str, Any], scenario: dict[str, Any], placement: dict[str, Any], check: bool, folder: str
) -> dict[str, Any]:
    """Writes the inputs and, if they will be checked, the right answers. Returns facts about the model."""
    _, level = settle_in(steps, placement)
    wanted, work = from_dict(ModelSpec, spec), make_scenario(scenario)
    model = load_model(wanted, skeleton=True)
    inputs = work.inputs(model, wanted)
    check = check and not model.saved_quantization
    if check and model.inputs is None:
        model = load_model(wanted)
    sizes: dict[str, list[int | None]] = {name: list(array.shape) for name, array in inputs.arrays.items()}
    with BatchWriter(Path(folder, INPUTS)) as batches, BatchWriter(Path(folder, REFERENCE)) as references:
        for index, batch in enumerate(work.batches(model, wanted)):
            batches.add(batch.arrays)
            for name, array in batch.arrays.items():
                sizes[name] = [
                    size if size == seen else None for size, seen in zip(array.shape, sizes[name], strict=True)
                ]
            steps.progress("reference" if check and not index else None)
            if check and (answers := _answers(work, model, batch, wanted)):
                references.add(answers if index else _finite(answers))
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
        "inputs": sizes,
        "checked": check,
        "saved_dtype": model.saved_dtype,
        "examples": work.examples and work.examples.facts,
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
        if not changed or spec.examples or "allocate memory" in str(error):
            raise
        work.reference(model, usual)
        asked = ", ".join(f"{name}={size} (its own is {usual.shapes.get(name)})" for name, size in changed.items())
        raise Unsupported(f"The model does not take {asked}: {str(error).splitlines()[0]}") from error


def settle_in(steps: Steps, placement: dict[str, Any]) -> tuple[Placement, int]:
    """Takes the job's cores. Returns its place, and the level of memory from which the peak now counts."""
    place = from_dict(Placement, placement)
    pin(place.cores)
    torch.set_num_threads(min(place.threads, len(place.cores)))
    steps.settle()
    memory.reset_peak()
    return place, memory.resident_bytes()
