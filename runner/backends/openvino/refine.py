"""Quantises OpenVINO models with NNCF."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import nncf
import numpy as np
import openvino
from openvino import opset13

from runner.backends._sensitive import BATCHES, most_sensitive
from runner.backends._settings import keywords, largest_group
from runner.backends.base import Export, RefineInputs
from runner.backends.openvino import ENCODER_FILE, OpenVINOOptions, graphs
from runner.backends.openvino.generation import OpenVINOGenerator
from runner.backends.openvino.session import feeds_for
from runner.errors import JobError, Unsupported

# NNCF imports it, where it is installed, to tell what kind of model it was given. Here that is paid once a sweep.
with contextlib.suppress(ImportError):
    import onnx  # noqa: F401

# The inputs of each call, by name or by position.
Feeds = Sequence[dict[str, np.ndarray] | dict[int, np.ndarray]]

_RESERVED = ("model", "calibration_dataset", "dataset", "subset_size", "advanced_parameters", "ignored_scope")


def refine(options: OpenVINOOptions, inputs: RefineInputs, folder: Path) -> Export:
    assert inputs.source is not None
    files = graphs.parts(inputs.source)
    if graphs.describe("", *files).details:
        raise Unsupported("The model is quantised already. Use backend.quantization=none, or name its original.")
    recorded = None
    if options.calibrates and inputs.generates:
        generator = OpenVINOGenerator(inputs.source, OpenVINOOptions(use_cache=options.use_cache), inputs.placement)
        # NNCF starts each example with an empty cache, so it gets the first step of each generation.
        recorded = generator.record(inputs.calibration, new_tokens=1)
    for file in files:
        graph = openvino.Core().read_model(file)
        feeds: Feeds = []
        if recorded:
            feeds = recorded["encoder" if file.name == ENCODER_FILE else "decoder"]
        elif options.calibrates:
            feeds = [dict(enumerate(feeds_for(graph, batch))) for batch in inputs.calibration]
        if any(graphs.products(graph)):
            quantize = _static if options.quantization == "int8-static" else _weights
            graph = quantize(graph, options, feeds)
        graphs.save(graph, folder / file.name)
    return graphs.describe("", *graphs.parts(folder))


def _weights(graph: openvino.Model, options: OpenVINOOptions, feeds: Feeds) -> openvino.Model:
    settings: dict[str, object] = {"ignored_scope": nncf.IgnoredScope(names=_kept_in_float(graph, options, feeds))}
    if options.quantization == "int4":
        products = [node for node, _ in graphs.products(graph) if node.get_type_name() == "MatMul"]
        widths = [node.input_value(0).get_partial_shape()[-1] for node in products]
        settings["group_size"] = largest_group(width.get_length() for width in widths if width.is_static) or -1
    if feeds and not options.keep_float:
        settings |= {"dataset": nncf.Dataset(feeds), "subset_size": len(feeds)}
    settings |= keywords(nncf.compress_weights, options.quantization_config, _RESERVED)
    default_mode = nncf.CompressWeightsMode[f"{options.quantization.upper()}_ASYM"]
    mode: nncf.CompressWeightsMode = settings.setdefault("mode", default_mode)
    if not mode.name.lower().replace("nf4", "int4").startswith(options.quantization):
        raise JobError(f"quantization_config.mode contradicts backend.quantization={options.quantization}. Drop it.")
    return nncf.compress_weights(graph, **settings)


def _static(graph: openvino.Model, options: OpenVINOOptions, feeds: Feeds) -> openvino.Model:
    types = [node.get_type_name() for node, _ in graphs.products(graph)]
    is_transformer = 2 * types.count("MatMul") > len(types) > 1
    settings = {"model_type": nncf.ModelType.TRANSFORMER} if is_transformer else {}
    # In int8, attention is no faster, and overflows without VNNI.
    in_float = [*_without_weights(graph), *_kept_in_float(graph, options, feeds)]
    settings["ignored_scope"] = nncf.IgnoredScope(names=in_float, validate=False)
    settings["advanced_parameters"] = nncf.AdvancedQuantizationParameters(
        # The fix gives the weights 7 bits, which changes twice as many of DistilBERT's answers.
        overflow_fix=nncf.OverflowFix.DISABLE if options.needs_vnni else nncf.OverflowFix.ENABLE,
        # It takes a quarter of the time, and gains a transformer nothing.
        disable_bias_correction=is_transformer,
        # NNCF's 0.95 moves so much of the outliers into the weights that DistilBERT's error grows by a quarter.
        smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.87),
    )
    settings |= keywords(nncf.quantize, options.quantization_config, (*_RESERVED, "mode"))
    return nncf.quantize(graph, nncf.Dataset(feeds), subset_size=len(feeds), **settings)


def _without_weights(graph: openvino.Model) -> list[str]:
    """The products of two activations, as in attention."""
    weighted = {node.get_friendly_name() for node, _ in graphs.products(graph)}
    products = (node for node in graph.get_ops() if node.get_type_name() in ("MatMul", "ScaledDotProductAttention"))
    return [name for node in products if (name := node.get_friendly_name()) not in weighted]


def _kept_in_float(graph: openvino.Model, options: OpenVINOOptions, feeds: Feeds) -> list[str]:
    if not options.keep_float:
        return []
    copy = graph.clone()
    nodes = [node for node, _ in graphs.products(copy)]
    probe = openvino.Model([opset13.result(node.input_value(0)) for node in nodes], copy.get_parameters())
    compiled = openvino.Core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    names = [node.get_friendly_name() for node in nodes]
    inputs = (dict(zip(names, compiled(batch).to_tuple(), strict=True)) for batch in feeds[:BATCHES])
    return most_sensitive(inputs, options.keep_float)
