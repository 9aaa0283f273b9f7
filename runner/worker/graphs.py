"""The step that makes inputs for an ONNX or OpenVINO model that has no PyTorch original."""

from pathlib import Path
from typing import Any

from runner.errors import Unsupported
from runner.machine import memory
from runner.models.graph_inputs import make_graph_inputs
from runner.models.source import ModelSpec
from runner.models.tasks import CUSTOM
from runner.schema.option import from_dict
from runner.worker.files import INPUTS, BatchWriter
from runner.worker.steps import Steps


def inputs(steps: Steps, spec: dict[str, Any], scenario: dict[str, Any], folder: str) -> dict[str, Any]:
    """Returns the facts that `prepare.reference` does."""
    if scenario["kind"] != "inference":
        raise Unsupported(f"For {scenario['kind']}, a converted model needs its original. Add reference=MODEL.")
    wanted = from_dict(ModelSpec, spec)
    arrays, shapes = make_graph_inputs(wanted)
    with BatchWriter(Path(folder, INPUTS)) as batches:
        batches.add(arrays)
    return {
        **dict.fromkeys(("architecture", "saved_as", "module"), ""),
        "task": CUSTOM if wanted.task == "auto" else wanted.task,
        "saved_dtype": "float32",
        "parameters": None,
        "generates": False,
        "checked": False,
        "random_parameters": [],
        "shapes": shapes,
        "inputs": {name: list(array.shape) for name, array in arrays.items()},
        "level_bytes": memory.resident_bytes(),
        "footprint_bytes": 0,
    }
