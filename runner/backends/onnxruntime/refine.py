"""Optimises or quantises exported graphs, or converts them to float16, with ONNX Runtime and onnxscript."""

import contextlib
import copy
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx_ir
import onnxruntime
from onnxruntime import quantization as q
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxscript.rewriter.ort_fusions import optimize_for_ort

from runner.backends._sensitive import BATCHES, most_sensitive
from runner.backends._settings import keywords, largest_group
from runner.backends.base import Export, RefineInputs
from runner.backends.onnxruntime import ENCODER_FILE, FILE, OnnxRuntimeOptions, graphs, passes
from runner.backends.onnxruntime.generation import OnnxRuntimeGenerator
from runner.backends.onnxruntime.session import OnnxRuntimeSession
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.machine.instructions import overflows

Feeds = list[dict[str, np.ndarray]]

# What is right on the plainest CPU is right on the others, so the CPU that quantises does not matter.
_EVERY_X86 = "avx2"
_RESERVED = ["model", "model_input", "model_output", "calibration_data_reader", "use_external_data_format", "bits"]
_RESERVED += ["calibrate_method", "calibration_providers", "calibration_cache_path", "algo_config"]


def refine(options: OnnxRuntimeOptions, inputs: RefineInputs, folder: Path) -> Export:
    source = inputs.source
    assert source is not None
    names = [name for name in (FILE, ENCODER_FILE) if (source / name).exists()]
    if options.quantization != "none" and graphs.describe("", source / FILE).details:
        raise Unsupported("The graph is quantised already. Use backend.quantization=none, or name its original.")
    feeds = _calibration(inputs, source, options.use_cache) if options.calibrates else {}
    for name in names:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            file = source / name
            if options.runs_passes:
                graph = onnx_ir.load(file)
                passes.optimize(graph, options.disabled_passes)
                file = Path(scratch, "optimized.onnx")
                onnx_ir.save(graph, file, external_data="optimized.onnx.data")
            if options.optimization.enable_transformers_specific_optimizations:
                fused, _ = optimize_for_ort(onnx_ir.load(file))
                file = Path(scratch, "fused.onnx")
                onnx_ir.save(fused, file, external_data="fused.onnx.data")
            model = onnx.load(file) if options.quantization == "none" else _folded(file, Path(scratch))
            if options.dtype == "float16":
                model = convert_float_to_float16(model, keep_io_types=False, disable_shape_infer=True)
            if options.quantization == "int4":
                model = _int4(model, options)
            elif options.quantization != "none":
                model = _int8(model, options, feeds.get(name, []), Path(scratch))
            graphs.save(model, folder / name)
    written = graphs.describe("", *(folder / name for name in names))
    if written.details and options.quantization.startswith("int8"):
        written.details["quantized_for"] = options.auto_quantization or _EVERY_X86
    return written


def _folded(file: Path, scratch: Path) -> onnx.ModelProto:
    """Folds constants. A tied output layer is a Transpose of the embedding, which quantisers would otherwise skip."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(scratch / "folded.onnx")
    settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", "folded.onnx.data")
    onnxruntime.InferenceSession(file, settings, ["CPUExecutionProvider"], disabled_optimizers={"MatMulAddFusion"})
    model = onnx.load(scratch / "folded.onnx")
    # The quantisers infer shapes again, and fail where theirs differ from the exporter's.
    del model.graph.value_info[:]
    for number, node in enumerate(model.graph.node):
        node.name = node.name or f"node_{number}"
    return model


def _int4(model: onnx.ModelProto, options: OnnxRuntimeOptions) -> onnx.ModelProto:
    ONNXModel(model).replace_gemm_with_matmul()
    rows = {weight.name: weight.dims[0] for weight in model.graph.initializer if len(weight.dims) == 2}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in rows]
    defaults = {
        "block_size": largest_group(rows[node.input[1]] for node in products) or 32,
        # Computes in int8, which is the kernel that is fast on CPUs.
        "accuracy_level": 4,
        # The output layer loses too much accuracy in four bits.
        "nodes_to_exclude": [node.name for node in products[-1:] if len(products) > 1],
    }
    given = keywords(MatMulNBitsQuantizer, options.quantization_config, _RESERVED)
    quantizer = MatMulNBitsQuantizer(model, **defaults | given)
    quantizer.process()
    return quantizer.model.model


def _int8(model: onnx.ModelProto, options: OnnxRuntimeOptions, feeds: Feeds, scratch: Path) -> onnx.ModelProto:
    target, weighted = options.auto_quantization or _EVERY_X86, graphs.weighted_nodes(model.graph)
    types = [node.op_type for node in model.graph.node if node.output[0] in weighted]
    if not types:
        return model
    defaults: dict[str, object] = {"per_channel": True, "reduce_range": overflows(target)}
    extra: dict[str, object] = {"DefaultTensorType": onnx.TensorProto.FLOAT, "MatMulConstBOnly": True}
    if options.quantization == "int8":
        quantize = q.quantize_dynamic
        defaults["op_types_to_quantize"] = sorted({"MatMul", "Gather", *types} - {"Gemm", "ConvTranspose"})
    else:
        methods = {method.name.lower(): method for method in q.CalibrationMethod}
        quantize = q.quantize_static
        defaults |= {"calibration_data_reader": _Reader(feeds), "calibrate_method": methods[options.calibration_method]}
        names = {
            "percentile": "CalibPercentile",
            "moving_average": "CalibMovingAverage",
            "symmetric": "CalibTensorRangeSymmetric",
        }
        extra |= {names[key]: value for key, value in options.calibration_config.items() if key in names}
        defaults["activation_type"] = q.QuantType.QInt8 if target in ("arm64", "tensorrt") else q.QuantType.QUInt8
        if 2 * types.count("Conv") <= len(types):
            # In a transformer, only the inputs of products with weights can be quantised without much loss.
            defaults["nodes_to_quantize"] = [node.name for node in model.graph.node if node.output[0] in weighted]
            defaults["op_types_to_quantize"] = extra["OpTypesToExcludeOutputQuantization"] = ["MatMul", "Gemm"]
        if target == "tensorrt":
            extra |= {"ActivationSymmetric": True, "DedicatedQDQPair": True, "QuantizeBias": False}
    given = keywords(quantize, options.quantization_config, _RESERVED)
    if options.keep_float:
        nodes = [node for node in model.graph.node if node.output[0] in weighted]
        kept = most_sensitive(_inputs_of(nodes, model, feeds, scratch), options.keep_float)
        # The dynamic quantiser turns each Gemm into a MatMul of this name.
        defaults["nodes_to_exclude"] = [*kept, *(f"{name}_MatMul" for name in kept)]
    graphs.save(model, scratch / "float.onnx")
    settings = defaults | given | {"extra_options": extra | options.quantization_config.get("extra_options", {})}
    with contextlib.chdir(scratch):  # For the same reason as graphs.save.
        quantize(Path("float.onnx").resolve(), Path("int8.onnx").resolve(), use_external_data_format=True, **settings)
    return onnx.load(scratch / "int8.onnx")


def _inputs_of(
    nodes: list[onnx.NodeProto], model: onnx.ModelProto, feeds: Feeds, scratch: Path
) -> Iterator[dict[str, np.ndarray]]:
    probe, names = copy.deepcopy(model), list(dict.fromkeys(node.input[0] for node in nodes))
    del probe.graph.output[:]
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    graphs.save(probe, scratch / "probe.onnx")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(scratch / "probe.onnx", settings, ["CPUExecutionProvider"])
    for batch in feeds[:BATCHES]:
        values = dict(zip(names, session.run(names, batch), strict=True))
        yield {node.name: values[node.input[0]] for node in nodes}


def _calibration(inputs: RefineInputs, source: Path, use_cache: bool) -> dict[str, Feeds]:
    """Runs the float model on the calibration examples, and returns the inputs that each graph file got."""
    plain, place = OnnxRuntimeOptions(use_cache=use_cache), dataclasses.replace(inputs.placement, gpu=None)
    if inputs.generates:
        recorded = OnnxRuntimeGenerator(source, plain, place).record(inputs.calibration)
        return {FILE: recorded["decoder"], ENCODER_FILE: recorded["encoder"]}
    session = OnnxRuntimeSession(source / FILE, plain, Placement(place.cores, 1))
    return {FILE: [session.feeds(batch) for batch in inputs.calibration]}


class _Reader(q.CalibrationDataReader):
    def __init__(self, feeds: Feeds) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)
