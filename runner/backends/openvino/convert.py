"""PyTorch to OpenVINO: through optimum-intel where it knows the architecture, otherwise directly."""

import copy
import logging
from pathlib import Path
from typing import Any

import openvino
import torch
from optimum.exporters.openvino import export
from optimum.exporters.tasks import TasksManager

from runner.backends.base import Export
from runner.backends.openvino.graphs import describe
from runner.models.model import Inputs, Model, Positional
from runner.models.tracing import traceable_masks

log = logging.getLogger(__name__)


def convert(model: Model, example: Inputs, file: Path) -> Export:
    try:
        _with_optimum(model, example, file)
        exporter = "optimum-intel"
    except Exception as error:
        log.warning("optimum-intel did not export this model, so openvino.convert_model is tried: %r", error)
        _directly(model, example, file)
        exporter = "openvino.convert_model"
    return describe(exporter, file)


def _with_optimum(model: Model, example: Inputs, file: Path) -> None:
    """Uses optimum's patches for the architecture, but the inputs and outputs that the other backends have."""
    if model.inputs is not None:
        raise LookupError("it takes transformers models only")
    known = TasksManager.get_exporter_config_constructor(
        "openvino", model=model.module, task=model.task, library_name="transformers"
    )(model.module.config)
    with torch.no_grad():
        names = list(model(example.tensors()))

    class Ours(type(known)):  # type: ignore[misc]
        inputs = property(lambda _: {name: example.dynamic_axes[name] for name in example.arrays})
        outputs = property(lambda _: {name: {} for name in names})

        def generate_dummy_inputs(self, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
            return example.tensors()

    config = copy.copy(known)
    config.__class__ = Ours
    # Without an ov_config the weights stay float32, whatever their number.
    export(model.module, config, file, model_kwargs=model.constants, stateful=False, library_name="transformers")


def _directly(model: Model, example: Inputs, file: Path) -> None:
    tensors = example.tensors()
    shapes = [
        openvino.PartialShape(
            [-1 if axis in example.dynamic_axes[name] else size for axis, size in enumerate(array.shape)]
        )
        for name, array in example.arrays.items()
    ]
    with torch.no_grad(), traceable_masks():
        traced = torch.jit.trace(Positional(model, list(tensors)), tuple(tensors.values()), check_trace=False)
        graph = openvino.convert_model(traced, example_input=tuple(tensors.values()), input=shapes)
    for port, name in zip(graph.inputs, tensors, strict=True):
        port.get_tensor().set_names({name})
    openvino.save_model(graph, file, compress_to_fp16=False)
