"""Reads and writes OpenVINO models, and tells what they hold."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import openvino

from runner.backends.base import Export, describe_quantization, dominant_type
from runner.backends.openvino import DECODER_FILES, DTYPES, ENCODER_FILE, FILE
from runner.errors import JobError, Unsupported

_PRODUCTS = ("MatMul", "Convolution", "GroupConvolution", "ConvolutionBackpropData")
# What may stand between a weight and its product.
_UNPACKING = ("Convert", "Subtract", "Multiply", "Reshape", "Transpose", "FakeQuantize")
_KINDS = {"u4": "int4", "i4": "int4", "nf4": "int4", "u8": "int8", "i8": "int8"}


def parts(folder: Path) -> list[Path]:
    """The one model of a forward pass, or a generator's decoder and then any encoder."""
    return [folder / name for name in (FILE, *DECODER_FILES, ENCODER_FILE) if (folder / name).exists()]


def save(graph: openvino.Model, file: Path) -> None:
    """Writes through a draft, since `graph` may still be reading its weights from `file`."""
    draft = file.with_name("draft.xml")
    openvino.save_model(graph, draft, compress_to_fp16=False)
    for suffix in (".xml", ".bin"):
        draft.with_suffix(suffix).replace(file.with_suffix(suffix))


def describe(exporter: str, *files: Path) -> Export:
    """The shapes are those of the first file."""
    graphs = [openvino.Core().read_model(file) for file in files]
    nodes = [node for graph in graphs for node in graph.get_ops()]
    constants = [node for node in nodes if node.get_type_name() == "Constant"]
    stored = dominant_type((node.get_element_type().get_type_name(), math.prod(node.shape)) for node in constants) or ""
    shapes = {
        port.get_any_name(): [size.get_length() if size.is_static else None for size in port.get_partial_shape()]
        for port in graphs[0].inputs
    }
    kinds = Counter(
        _KINDS.get(weight.get_element_type().get_type_name()) for graph in graphs for _, weight in products(graph)
    )
    kind = "int4" if kinds["int4"] else "int8"
    method = "weights only"
    if any(node.get_type_name() == "FakeQuantize" for node in nodes):
        kind, method = "int8-static", "static"
    details = describe_quantization(kind, method, kinds.total() - kinds[None], kinds.total())
    names = (node.get_type_name() for node in nodes)
    operators = Counter(name for name in names if name not in ("Constant", "Parameter", "Result"))
    weights = kind.removesuffix("-static") if details else DTYPES.get(stored, stored)
    return Export(exporter, weights, shapes, details, operators=operators)


def products(graph: openvino.Model) -> Iterator[tuple[openvino.Node, openvino.Node]]:
    """Each product or convolution with weights, and the constant that holds them."""
    for node in graph.get_ops():
        if node.get_type_name() in _PRODUCTS:
            weight = node.input_value(1).get_node()
            while weight.get_type_name() in _UNPACKING:
                weight = weight.input_value(0).get_node()
            if weight.get_type_name() == "Constant":
                yield node, weight


def adopt(file: Path, folder: Path, *, generates: bool) -> Export:
    sources = {FILE: file}
    if generates:
        if file.suffix.lower() != ".xml":
            raise Unsupported("OpenVINO generates from optimum-intel's graphs, not from ONNX. Name the original.")
        encoder = file.with_name(ENCODER_FILE)
        sources = {DECODER_FILES[0]: file}
        if encoder.exists():
            sources[ENCODER_FILE] = encoder
    for name, source in sources.items():
        try:
            graph = openvino.Core().read_model(source)
        except RuntimeError as error:
            reason = " ".join(str(error).split())[-200:]
            raise JobError(f"OpenVINO cannot read {source} ({reason}). Export or copy it again.") from error
        save(graph, folder / name)
    return describe("given", *parts(folder))
