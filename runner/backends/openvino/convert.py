"""PyTorch to OpenVINO: through optimum-intel where it knows the architecture, otherwise directly."""

import copy
import dataclasses
import logging
from pathlib import Path
from typing import Any
from unittest import mock

import openvino
import torch
from openvino import opset13
from optimum.exporters.openvino import export, export_from_model
from optimum.exporters.tasks import TasksManager

from runner.backends.base import Export
from runner.backends.openvino.graphs import describe, parts, save
from runner.errors import Unsupported
from runner.models.model import Inputs, Model, Positional
from runner.models.tasks import CUSTOM
from runner.models.tracing import traceable_masks

log = logging.getLogger(__name__)

# What may stand between the last product and the logits, such as a bias or Gemma's soft cap.
_POINTWISE = ("Add", "Multiply", "Divide", "Tanh", "Convert")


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
    if model.inputs is not None or model.has_pooling:
        raise LookupError("it takes transformers models only")
    known = TasksManager.get_exporter_config_constructor(
        "openvino", model=model.module, task=model.task, library_name="transformers"
    )(model.module.config)
    with torch.no_grad():
        names = list(model(example.tensors()))

    class SameInputsAndOutputs(type(known)):  # type: ignore[misc]
        inputs = property(lambda _: {name: example.dynamic_axes[name] for name in example.arrays})
        outputs = property(lambda _: {name: {} for name in names})

        def generate_dummy_inputs(self, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
            return example.tensors()

    config = copy.copy(known)
    config.__class__ = SameInputsAndOutputs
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
        names = [f"{name}_out" if name in tensors else name for name in model(tensors)]
        traced = torch.jit.trace(Positional(model, list(tensors)), tuple(tensors.values()), check_trace=False)
        graph = openvino.convert_model(traced, example_input=tuple(tensors.values()), input=shapes)
    for port, name in zip([*graph.outputs, *graph.inputs], [*names, *tensors], strict=True):
        port.get_tensor().set_names({name})
    openvino.save_model(graph, file, compress_to_fp16=False)


def convert_generator(
    model: Model, example: Inputs, folder: Path, *, use_cache: bool, last_logits: bool = True
) -> Export:
    """Writes optimum-intel's stateful graphs."""
    config = model.module.config
    task = model.task
    if task == CUSTOM:
        task = "text2text-generation" if config.is_encoder_decoder else "text-generation"
    task += "-with-past" if use_cache else ""
    try:
        exporter = TasksManager.get_exporter_config_constructor(
            "openvino", model_type=config.model_type, task=task, library_name="transformers"
        )
    except (KeyError, ValueError) as error:
        raise Unsupported(
            f"optimum-intel cannot export {config.model_type} for {task}. Use another backend."
        ) from error
    sizes = {}
    if "input_features" in example.arrays:
        sizes = {name: example.shapes[name] for name in ("feature_size", "nb_max_frames") if name in example.shapes}
    # optimum refuses versions of transformers that it has not been tested with. Here the answers are checked instead.
    with mock.patch.object(exporter.func, "MAX_TRANSFORMERS_VERSION", None, create=True):
        # Without an ov_config the weights stay float32, whatever their number.
        export_from_model(model.module, folder, task=task, stateful=use_cache, **sizes)
    if last_logits:
        _keep_last_logits(parts(folder)[0])
    return dataclasses.replace(describe("optimum-intel", *parts(folder)), input_shapes={})


def _keep_last_logits(file: Path) -> None:
    """As exported, the graph computes logits for each position of the prompt, which is more than PyTorch does."""
    graph = openvino.Core().read_model(file)
    node = graph.get_results()[0].input_value(0).get_node()
    while node.get_type_name() in _POINTWISE:
        node = node.input_value(0).get_node()
    if node.get_type_name() != "MatMul" or len(node.input_value(0).get_partial_shape()) != 3:
        return
    last = opset13.slice(node.input_value(0), [-1], [2**31 - 1], [1], [1])
    node.input(0).replace_source_output(last.output(0))
    graph.validate_nodes_and_infer_types()
    save(graph, file)
