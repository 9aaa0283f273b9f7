"""Reads and writes ONNX files, and tells what they hold."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx

from runner.backends.base import Export, describe_quantization, dominant_type
from runner.backends.onnxruntime import ENCODER_FILE, FILE
from runner.errors import JobError, Unsupported

_FLOAT = ("MatMul", "Gemm", "Conv", "ConvTranspose", "FusedMatMul", "FusedGemm", "FusedConv")
# Each operator that only a quantised graph has, with the kind and the method that it shows.
_QUANTIZED = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul", "QAttention"), ("int8", "dynamic")),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), ("int8-static", "static")),
    "MatMulIntegerToFloat": ("int8", "dynamic"),
}


def save(model: onnx.ModelProto, file: Path) -> None:
    data = file.with_name(f"{file.name}.data")
    data.unlink(missing_ok=True)  # onnx would append to it.
    # onnx refuses a data file whose name exists in the current folder, even when it writes elsewhere.
    with contextlib.chdir(file.parent):
        onnx.save(model, file.name, save_as_external_data=True, location=data.name)


def describe(exporter: str, *files: Path) -> Export:
    """The shapes are those of the first file."""
    graphs = [onnx.load(file, load_external_data=False).graph for file in files]
    stored = dominant_type(
        (onnx.helper.tensor_dtype_to_np_dtype(weight.data_type).name, math.prod(weight.dims))
        for graph in graphs
        for weight in graph.initializer
    )
    shapes = {
        port.name: [size.dim_value or None for size in port.type.tensor_type.shape.dim] for port in graphs[0].input
    }
    kinds = Counter(kind for graph in graphs for kind in weighted_nodes(graph).values())
    quantized = Counter({kind: count for kind, count in kinds.items() if kind})
    operators = Counter(node.op_type for graph in graphs for node in _nodes(graph))
    if not quantized:
        return Export(exporter, stored, shapes, operators=operators)
    kind, method = quantized.most_common(1)[0][0]
    details = describe_quantization(kind, method, quantized.total(), kinds.total())
    return Export(exporter, kind.removesuffix("-static"), shapes, details, operators=operators)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def check_opset(file: Path, wanted: int) -> None:
    imports = onnx.load(file, load_external_data=False).opset_import
    if (written := next((entry.version for entry in imports if not entry.domain), wanted)) != wanted:
        raise Unsupported(f"Asked for opset {wanted}, but the exporter wrote {written}. Ask for that instead.")


def weighted_nodes(graph: onnx.GraphProto) -> dict[str, tuple[str, str] | None]:
    """Each product or convolution with weights, by its output, and how it is quantised."""
    producers = {output: node for node in graph.node for output in node.output}
    constants = {weight.name for weight in graph.initializer}
    for node in graph.node:
        if all(name in constants or not name for name in node.input) and node.op_type != "If":
            constants.update(node.output)

    def dequantized(name: str) -> bool:
        return name in producers and producers[name].op_type == "DequantizeLinear"

    found: dict[str, tuple[str, str] | None] = {}
    for node in graph.node:
        fused = node.op_type == "Attention" and node.domain == "com.microsoft"
        if node.op_type == "MatMulNBits":
            bits = next((attribute.i for attribute in node.attribute if attribute.name == "bits"), 4)
            found[node.output[0]] = (f"int{bits}", "weights only")
        elif node.op_type in _QUANTIZED:
            found[node.output[0]] = _QUANTIZED[node.op_type]
        elif (node.op_type in _FLOAT or fused) and node.input[1] in constants:
            kind = ("int8-static", "static") if dequantized(node.input[0]) else ("int8", "weights only")
            found[node.output[0]] = kind if dequantized(node.input[1]) else None
    return found


def adopt(file: Path, folder: Path, *, generates: bool) -> Export:
    sources = {FILE: file}
    if generates and file.with_name(ENCODER_FILE).exists():
        sources[ENCODER_FILE] = file.with_name(ENCODER_FILE)
    for name, source in sources.items():
        try:
            model = onnx.load(source)
        except Exception as error:
            raise JobError(f"{source} cannot be read ({error}). Export or copy it again, with its weights.") from error
        if generates and name == FILE and not any(port.name == "past.0.key" for port in model.graph.input):
            raise Unsupported("Only an ONNX decoder that save_model=true has kept can generate. Name the original.")
        save(model, folder / name)
    return describe("given", *(folder / name for name in sources))
