"""PyTorch to ONNX. optimum-onnx cannot be installed beside optimum-intel 2, so torch.onnx does it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import onnxscript  # noqa: F401  torch.onnx imports it late; here it is imported once a sweep.
import torch

from runner.backends.base import Export
from runner.backends.onnxruntime.graphs import describe
from runner.models.model import Inputs, Model, Positional

OPSET = 18


def convert(model: Model, example: Inputs, file: Path) -> Export:
    tensors = example.tensors()
    return write_graph(Positional(model, list(tensors)), tensors, example.dynamic_axes, file)


def write_graph(
    module: torch.nn.Module,
    tensors: dict[str, torch.Tensor],
    dynamic_axes: Mapping[str, Iterable[int]],
    file: Path,
    outputs: list[str] | None = None,
    opset: int = OPSET,
) -> Export:
    """`module` takes the tensors by position."""
    # AUTO lets the exporter fix a size that the model needs fixed; the caller sees that in the result.
    dynamic = tuple(dict.fromkeys(dynamic_axes[name], torch.export.Dim.AUTO) for name in tensors)
    with torch.no_grad():
        torch.onnx.export(
            module,
            tuple(tensors.values()),
            file,
            input_names=list(tensors),
            output_names=outputs,
            dynamic_shapes=(dynamic,) if any(dynamic) else None,
            opset_version=opset,
            dynamo=True,
            external_data=True,
        )
    return describe(f"torch.onnx (dynamo, opset {opset})", file)
