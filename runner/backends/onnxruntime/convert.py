"""PyTorch to ONNX. optimum-onnx cannot be installed beside optimum-intel 2, so torch.onnx does it."""

import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx

# torch.onnx imports these late. Here that is paid once a sweep, and does not count as export time.
import onnxscript.function_libs.torch_lib.ops  # noqa: F401
import torch
import torch.export._trace

from runner.backends.base import Export
from runner.backends.onnxruntime import graphs
from runner.backends.onnxruntime.options import TORCHSCRIPT_OPSET, OnnxRuntimeOptions
from runner.errors import short_message
from runner.models.model import Inputs, Model, Positional
from runner.models.tracing import free_sizes, traceable_masks

OPSET = 18


def convert(model: Model, example: Inputs, file: Path, options: OnnxRuntimeOptions) -> Export:
    tensors, opset, optimize = example.tensors(), options.opset or OPSET, options.exporter_optimizes
    module, failures = Positional(model, list(tensors)), {}
    with torch.no_grad():
        # Without names, the outputs are called after their last operators. An input's name cannot be used twice.
        names = [f"{name}_out" if name in tensors else name for name in model(tensors)]
    if options.exporter != "torchscript":
        try:
            return write_graph(module, tensors, example.dynamic_axes, file, names, opset, optimize=optimize)
        except Exception as error:
            if options.exporter != "fallback" or opset > TORCHSCRIPT_OPSET:
                raise
            traceback.print_exc()
            failures["failed_exporters"] = {"dynamo": short_message(error)}
    written = _trace(module, example, file, names, opset, optimize=optimize)
    written.details |= failures
    return written


def write_graph(
    module: torch.nn.Module,
    tensors: dict[str, torch.Tensor],
    dynamic_axes: Mapping[str, Iterable[int]],
    file: Path,
    outputs: list[str] | None = None,
    opset: int = OPSET,
    *,
    optimize: bool = True,
) -> Export:
    """`module` takes the tensors by position."""
    with torch.no_grad():
        torch.onnx.export(
            module,
            tuple(tensors.values()),
            file,
            input_names=list(tensors),
            output_names=outputs,
            dynamic_shapes=free_sizes(tensors, dynamic_axes),
            opset_version=opset,
            dynamo=True,
            external_data=True,
            optimize=optimize,
        )
    # The exporter only warns if it cannot convert to the requested opset.
    graphs.check_opset(file, opset)
    return graphs.describe(f"torch.onnx (dynamo, opset {opset})", file)


def _trace(module: Positional, example: Inputs, file: Path, names: list[str], opset: int, *, optimize: bool) -> Export:
    with torch.no_grad(), traceable_masks():
        torch.onnx.export(
            module,
            tuple(example.tensors().values()),
            str(file),
            input_names=list(example.arrays),
            output_names=names,
            dynamic_axes=example.dynamic_axes,
            opset_version=opset,
            dynamo=False,
            do_constant_folding=optimize,
        )
    # Beyond 2 GB the exporter writes a file for each weight. They are joined into one.
    if others := [path for path in file.parent.iterdir() if path != file]:
        model = onnx.load(file)
        for path in others:
            path.unlink()
        graphs.save(model, file)
    return graphs.describe(f"torch.onnx (TorchScript, opset {opset})", file)
