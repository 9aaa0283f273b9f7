"""A model that generates, as optimum-intel's stateful OpenVINO graphs."""

import dataclasses
from pathlib import Path
from unittest import mock

import openvino
from openvino import opset13
from optimum.exporters.openvino import export_from_model
from optimum.exporters.tasks import TasksManager

from runner.backends.base import Export
from runner.backends.openvino.graphs import describe, parts, save
from runner.errors import Unsupported
from runner.models.model import Inputs, Model
from runner.models.tasks import CUSTOM

# What may stand between the last product and the logits, such as a bias or Gemma's soft cap.
_POINTWISE = ("Add", "Multiply", "Divide", "Tanh", "Convert")


def convert_generator(model: Model, example: Inputs, folder: Path, *, use_cache: bool) -> Export:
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
