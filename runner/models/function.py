"""The user's own model: FILE.py:FUNCTION, where FUNCTION(shapes) returns a module and its keyword inputs."""

import dataclasses
import hashlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from runner.errors import JobError, Unsupported, suggest
from runner.files import digest, file_digest
from runner.models.model import Inputs, Model, to_numpy
from runner.models.source import ModelSpec
from runner.models.tasks import CUSTOM


def call_function(spec: ModelSpec) -> Model:
    shapes = {name: size for name, size in dataclasses.asdict(spec.shapes).items() if size is not None}
    result = _import(Path(spec.source.location), spec.source.function)(dict(shapes))
    match result:
        case (torch.nn.Module() as module, given) if hasattr(given, "items"):
            pass
        case _:
            raise JobError(
                f"{spec.source.function}(shapes) returned {type(result).__name__}. "
                "Return a torch.nn.Module and a dict of its keyword inputs."
            )
    arrays = {name: to_numpy(value) for name, value in given.items() if isinstance(value, torch.Tensor)}
    constants = {name: value for name, value in given.items() if name not in arrays}
    for name, value in constants.items():
        # An exporter would take such tensors for constants, and fold the work on them away.
        if any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value)):
            raise JobError(f"The input {name} holds tensors inside a container. Pass each tensor by its own keyword.")
    if not arrays:
        raise JobError(f"{spec.source.function}(shapes) returned no tensor among its inputs. Return at least one.")
    sizes = {size for array in arrays.values() for size in array.shape}
    # Throughput is counted by the batch size. At 1, a call counts as one example, whatever it holds.
    if spec.shapes.batch_size not in (1, *sizes):
        raise Unsupported(
            f"No input that {spec.source.function}(shapes) returned has the batch size, {spec.shapes.batch_size}. Size "
            'them by shapes["batch_size"], or set scenario.input_shapes.batch_size to the examples that a call holds.'
        )
    inputs = Inputs(
        arrays, {name: {} for name in arrays}, {name: size for name, size in shapes.items() if size in sizes}
    )
    return Model(module, CUSTOM if spec.task == "auto" else spec.task, constants | spec.forward_kwargs, inputs)


def function_fingerprint(spec: ModelSpec, model: Model) -> str:
    """The function may read weights and code from anywhere, so this looks at what it built."""
    assert model.inputs is not None
    tensors = {**model.module.state_dict(), **dict(model.module.named_buffers()), **model.inputs.tensors()}
    settings = {}
    for prefix, module in model.module.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, torch.Tensor):
                tensors[f"{prefix}.{name}"] = value
            elif isinstance(value, int | float | str) and not name.startswith("_"):
                settings[f"{prefix}.{name}"] = value
    contents = hashlib.sha256()
    for _, tensor in sorted(tensors.items()):
        if isinstance(tensor, torch.Tensor):
            contents.update(to_numpy(tensor).tobytes())
    code = [file_digest(path) for path in _code_files(Path(spec.source.location))]
    constants = {name: value for name, value in model.constants.items() if isinstance(value, int | float | str | list)}
    return digest([contents.hexdigest(), settings, constants, code, spec.source.function])


def _code_files(script: Path) -> list[Path]:
    """The script, and the modules beside it that it has imported."""
    files = {script}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        top = script.parent / name.partition(".")[0]
        if isinstance(file, str) and (file == f"{top}.py" or file.startswith(f"{top}/")) and top.name != "runner":
            files.add(Path(file))
    return sorted(files)


def _import(script: Path, name: str) -> Any:
    if str(script.parent) not in sys.path:
        # Last, so that a script called openvino.py does not replace the library.
        sys.path.append(str(script.parent))
    spec = importlib.util.spec_from_file_location("user_model", script)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(module)
    if not callable(getattr(module, name, None)):
        defined = [key for key, value in vars(module).items() if callable(value) and value.__module__ == spec.name]
        raise JobError(f"{script.name} has no function {name}. {suggest(name, defined)}")
    return getattr(module, name)
