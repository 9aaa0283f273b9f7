"""Quantises with Neural Compressor."""

import json
import re
import zipfile
from collections import Counter
from pathlib import Path

import torch
from neural_compressor.torch.export import export
from neural_compressor.torch.quantization import DynamicQuantConfig, INT8StaticQuantConfig, RTNConfig, convert, prepare

from runner.backends._settings import keywords
from runner.backends.base import SIMULATED, Export, RefineInputs, describe_quantization
from runner.backends.neural_compressor import FILE, INPUTS_FILE, NeuralCompressorOptions
from runner.backends.pytorch.packed import linearize, pack
from runner.backends.pytorch.quantize import describe_export, float_model
from runner.backends.pytorch_export.convert import compile_ahead, input_shapes
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.instructions import int8_target, overflows
from runner.models.model import Positional

_NAME = "Neural Compressor"
_WEIGHTED = (torch.ops.aten.linear.default, torch.ops.aten.conv1d.default, torch.ops.aten.conv2d.default)


def with_activations(options: NeuralCompressorOptions, inputs: RefineInputs, folder: Path) -> Export:
    """Quantises weights and activations. The graph only simulates int8 until Inductor compiles it, weights frozen."""
    model = float_model(inputs, "float32")
    linearize(model.module)
    names = list(inputs.calibration[0])
    batches = [tuple(map(torch.from_numpy, batch.values())) for batch in inputs.calibration]
    example = max(batches, key=lambda batch: batch[0].numel())
    lengths_vary = inputs.spec.examples and inputs.spec.examples["own_lengths"] and "input_ids" in names
    free = {1: torch.export.Dim.AUTO} if lengths_vary else {}
    dynamic = (tuple({} if name.startswith("decoder") else free for name in names),) if free else None
    try:
        graph = export(Positional(model, names), example, dynamic)
    except RuntimeError as error:
        raise Unsupported(f"{_NAME} cannot export this model; job.log says why. Use another backend.") from error
    weighted = sum(node.target in _WEIGHTED for node in graph.graph.nodes)
    static = options.quantization == "int8-static"
    kind = INT8StaticQuantConfig if static else DynamicQuantConfig
    defaults = {"w_granularity": "per_channel", "act_algo": "minmax"}
    given = keywords(kind, options.quantization_config, ("white_list", "model_info"))
    with torch.no_grad():
        graph = prepare(graph, kind(**defaults | given))
        if overflows(int8_target()):
            for observer in graph.children():
                if getattr(observer, "dtype", None) == torch.int8:
                    observer.quant_min, observer.quant_max = -64, 63
        for batch in batches if static else [example]:
            graph(*batch)
        graph = convert(graph)
        if not any("dequantize" in str(node.target) for node in graph.graph.nodes):
            return Export(_NAME, "float32", {})
        program = torch.export.export(graph, example, dynamic_shapes=dynamic and dynamic[0], strict=False)
        with torch._inductor.config.patch(freezing=True):
            compile_ahead(program, folder / FILE)
    (folder / INPUTS_FILE).write_text(json.dumps(names))
    kernels = _integer_kernels(folder / FILE)
    real = sum(kernels.values())
    method = "static" if static else "dynamic"
    if not real:
        method = SIMULATED
    details = describe_quantization(options.quantization, method, real or weighted, max(weighted, real))
    details |= {"kernels": kernels, "kernel_dtype": "int8" if real else "float32", "compiler": "AOTInductor"}
    details["shapes"] = "dynamic" if free else "static"
    # The compiled code does not check its inputs, so whoever makes batches must know their size.
    return Export(_NAME, "int8" if real else "float32", input_shapes(program, names), details)


def _integer_kernels(package: Path) -> dict[str, int]:
    """How often the compiled code calls each integer kernel."""
    with zipfile.ZipFile(package) as archive:
        code = "".join(archive.read(name).decode() for name in archive.namelist() if name.endswith("wrapper.cpp"))
    return dict(Counter(re.findall(r"aoti_torch_cpu__(qlinear|qconv)\w*\(", code)))


def round_weights(options: NeuralCompressorOptions, inputs: RefineInputs, folder: Path) -> Export:
    """Quantises weights alone. The rounded layers unpack to float32 at the first call, so this is only simulated."""
    model = float_model(inputs, "float32")
    linearize(model.module)
    reserved = ("bits", "dtype", "white_list", "use_layer_wise", "model_path")
    given = keywords(RTNConfig, options.quantization_config, reserved)
    config = RTNConfig(bits=4 if options.quantization == "int4" else 8, use_layer_wise=False, **given)
    # T5 reads the `weight` of these layers, which a rounded layer lacks.
    for name in getattr(model.module, "_keep_in_fp32_modules", None) or ():
        config.set_local(rf".*\.{re.escape(name)}$", RTNConfig(dtype="fp32"))
    module = convert(prepare(model.module, config))
    layers = {name: _arguments(layer) for name, layer in module.named_modules() if hasattr(layer, "qweight")}
    pack(module, folder, layers)
    return describe_export(_NAME, module, options.quantization, SIMULATED)


def _arguments(layer: torch.nn.Module) -> JsonObject:
    sizes = {name: getattr(layer, name) for name in ("in_features", "out_features", "bits", "group_size")}
    return sizes | {"zp": hasattr(layer, "qzeros"), "bias": layer.bias is not None}
