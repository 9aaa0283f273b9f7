"""Seeded inputs for an ONNX or OpenVINO model, from the names, types and shapes that its graph declares."""

from typing import Any

import numpy as np

from runner.errors import JobError, Unsupported
from runner.models.source import ModelSpec, Source

Port = tuple[str, Any, list[int | None]]

# The vocabulary's size is not in the graph. Hardly any is smaller than this.
_VOCABULARY = 100
_DEFAULT_SIZES = {"num_channels": 3, "height": 224, "width": 224, "audio_sequence_length": 16_000, "num_choices": 4}
_DEFAULT_SIZES |= {"feature_size": 80, "nb_max_frames": 100}
# The axes after the batch, for each rank of input.
_INTEGER_AXES = {1: (), 2: ("sequence_length",), 3: ("num_choices", "sequence_length")}
_FLOAT_AXES = {
    2: ("audio_sequence_length",),
    3: ("feature_size", "nb_max_frames"),
    4: ("num_channels", "height", "width"),
}


def make_graph_inputs(spec: ModelSpec) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The arrays, and the sizes that they have by name."""
    random = np.random.default_rng(spec.seed)
    arrays, shapes = {}, {}
    ports, _ = read_ports(spec.source)
    for name, dtype, declared in ports:
        if "past" in name or name == "beam_idx":
            raise Unsupported("This graph is one step of a generation. Use scenario=generation, with reference=MODEL.")
        is_float = np.issubdtype(dtype, np.floating)
        known = (_FLOAT_AXES if is_float else _INTEGER_AXES).get(len(declared), [None] * len(declared))
        shape = []
        for axis, size in zip(("batch_size", *known), declared, strict=False):
            asked = getattr(spec.shapes, axis) if axis else None
            if size is None and axis is None:
                raise Unsupported(f"No size can be made up for {name}, of shape {declared}. Add reference=MODEL.")
            if axis == "batch_size" and size not in (None, asked):
                raise Unsupported(f"{name} has a fixed batch. Set scenario.input_shapes.batch_size={size}.")
            shape.append(size or asked or _DEFAULT_SIZES[str(axis)])
            if axis and (size is None or axis in ("batch_size", "sequence_length")):
                shapes[axis] = shape[-1]
        arrays[name] = (random.standard_normal(shape) if is_float else _integers(name, shape, random)).astype(dtype)
    return arrays, shapes


def _integers(name: str, shape: list[int], random: np.random.Generator) -> np.ndarray:
    if "mask" in name:
        return np.ones(shape)
    if "position" in name:
        return np.indices(shape)[-1]
    return random.integers(3, _VOCABULARY, shape) if "input" in name else np.zeros(shape)


def read_ports(source: Source) -> tuple[list[Port], list[Port]]:
    """The graph's inputs and outputs."""
    try:
        inputs, outputs = (_onnx_ports if source.kind == "onnx" else _openvino_ports)(source.location)
    except Exception as error:
        reason = " ".join(str(error).split())[-200:]
        raise JobError(f"{source.location} cannot be read ({reason}). Export or copy it again.") from error
    if not inputs:
        raise JobError(f"{source.location} has no inputs. Export or copy it again.")
    return inputs, outputs


def _onnx_ports(file: str) -> tuple[list[Port], list[Port]]:
    import onnx

    def port(value: Any) -> Port:
        tensor = value.type.tensor_type
        shape = [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim]
        return value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT), shape

    graph = onnx.load(file, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    return [port(value) for value in graph.input if value.name not in weights], list(map(port, graph.output))


def _openvino_ports(file: str) -> tuple[list[Port], list[Port]]:
    import openvino

    def port(value: Any) -> Port:
        sizes = value.get_partial_shape()
        shape = [size.get_length() if size.is_static else None for size in (sizes if sizes.rank.is_static else ())]
        return value.get_any_name() if value.get_names() else "", value.get_element_type().to_dtype(), shape

    graph = openvino.Core().read_model(file)
    return list(map(port, graph.inputs)), list(map(port, graph.outputs))
