"""PyTorch to an exported program, and from there to AOTInductor's package."""

import json
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import torch

# torch.export imports these late. Here that is paid once a sweep, and does not count as export time.
import torch._inductor.compile_fx
import torch.export._trace
import torch.fx.experimental._config

from runner.backends.base import Export, RunContext
from runner.backends.pytorch import runtime_settings
from runner.backends.pytorch.runtime import set_up
from runner.backends.pytorch_export import FILE, SIGNATURE_FILE, PyTorchExportOptions
from runner.errors import Unsupported
from runner.models.model import Inputs, Model, Positional
from runner.models.tracing import free_sizes
from runner.status import Stage


def convert(model: Model, example: Inputs, folder: Path, options: PyTorchExportOptions, context: RunContext) -> Export:
    assert context.placement is not None
    set_up(runtime_settings(context.placement))
    dtype, device = getattr(torch, options.dtype), context.placement.device
    model.module.to(device, dtype)
    tensors = {
        name: tensor.to(device, dtype if tensor.is_floating_point() else None)
        for name, tensor in example.tensors().items()
    }
    # Without backed_size_oblivious, a dynamic axis whose example has size 1 would be fixed at 1.
    with torch.no_grad(), torch.fx.experimental._config.patch(backed_size_oblivious=1 in _dynamic_sizes(example)):
        program = torch.export.export(
            Positional(model, list(tensors)),
            tuple(tensors.values()),
            dynamic_shapes=free_sizes(tensors, example.dynamic_axes),
            strict=options.strict,
        )
        shapes, operators = input_shapes(program, list(tensors)), _operators(program)
        if options.aot_inductor:
            context.progress(Stage.COMPILE)
            compile_ahead(program, folder / FILE)
        else:
            _save(program, folder / FILE)
    (folder / SIGNATURE_FILE).write_text(json.dumps({"inputs": shapes, "dtype": options.dtype}))
    exporter = f"torch.export ({'strict' if options.strict else 'non-strict'})"
    if options.aot_inductor:
        exporter += ", AOTInductor"
    return Export(exporter, options.dtype, shapes, operators=operators)


def _dynamic_sizes(example: Inputs) -> list[int]:
    return [example.arrays[name].shape[axis] for name, axes in example.dynamic_axes.items() for axis in axes]


def _save(program: torch.export.ExportedProgram, file: Path) -> None:
    # Example inputs would be stored as a pickle. So are weights that are not plain tensors, which are refused below.
    program.example_inputs = None
    torch.export.save(program, file)
    with zipfile.ZipFile(file) as archive:
        configs = [json.loads(archive.read(name)) for name in archive.namelist() if name.endswith("s_config.json")]
    if pickled := [name for config in configs for name, entry in config["config"].items() if entry["use_pickle"]]:
        raise Unsupported(
            f"torch.export stores {pickled[0]} as a pickle, which is never opened here. Use pytorch-aoti."
        )


def compile_ahead(program: torch.export.ExportedProgram, package: Path) -> None:
    settings = {
        # Without this, the thread count of the export is compiled in.
        "cpp.dynamic_threads": True,
        # They cost more than one model gains from them, and would leave 288 MB outside our cache.
        "aot_inductor.precompile_headers": False,
    }
    with torch._inductor.config.patch(settings):
        torch._inductor.aoti_compile_and_package(program, package_path=str(package))


def input_shapes(program: torch.export.ExportedProgram, names: list[str]) -> dict[str, list[int | None]]:
    nodes = {node.name: node for node in program.graph.nodes}
    return {
        name: [_fixed(size) for size in nodes[port].meta["val"].shape]
        for name, port in zip(names, program.graph_signature.user_inputs, strict=True)
    }


def _fixed(size: Any) -> int | None:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else None


def _operators(program: torch.export.ExportedProgram) -> dict[str, int]:
    graphs = (module.graph for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule))
    targets = (node.target for graph in graphs for node in graph.nodes if node.op == "call_function")
    return Counter(str(getattr(target, "overloadpacket", None) or target.__name__) for target in targets)
