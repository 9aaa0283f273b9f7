"""PyTorch, eager or compiled."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.backends.base import TORCH_IMPORTS, Backend, Call, Ran, dominant_type
from runner.errors import Unsupported
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    import numpy as np

    from runner.measure.cores import Placement
    from runner.models.source import ModelSpec


@dataclass
class PyTorchOptions(BackendOptions):
    torch_compile: bool = option(False, "Compile the forward pass with torch.compile. Needs a C++ compiler.")


class PyTorchBackend(Backend):
    Options = PyTorchOptions
    imports = TORCH_IMPORTS

    def check(self, placement: Placement) -> None:
        import torch

        if placement.gpu is not None and placement.gpu >= torch.cuda.device_count():
            raise Unsupported(
                f"Asked for {placement.device}, but PyTorch sees {torch.cuda.device_count()} CUDA devices. "
                "Use hardware=cpu."
            )

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> PyTorchSession:
        return PyTorchSession(self.options, model, placement)


class PyTorchSession:
    def __init__(self, options: PyTorchOptions, spec: ModelSpec, placement: Placement) -> None:
        import torch

        from runner.models.load import load_model

        torch.set_num_threads(placement.threads)
        if placement.inter_op_threads:
            # Settable once a process, so an inline sweep cannot change it; reading it back tells.
            with contextlib.suppress(RuntimeError):
                torch.set_num_interop_threads(placement.inter_op_threads)
        # cuDNN would compute float32 convolutions in TF32.
        torch.backends.cudnn.allow_tf32 = False
        self._options = options
        self._device = torch.device(placement.device)
        self._model = load_model(spec, options.dtype)
        self._model.module.to(self._device)
        self._tensors: dict[str, torch.Tensor] = {}

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        import torch

        from runner.models.model import to_numpy

        for name, array in inputs.items():
            tensor = torch.tensor(array, device=self._device)
            self._tensors[name] = (
                tensor.to(getattr(torch, self._options.dtype)) if tensor.is_floating_point() else tensor
            )
        module = torch.compile(self._model.module) if self._options.torch_compile else self._model.module
        call = functools.partial(module, **self._tensors, **self._model.constants)
        device = self._device

        def run() -> Any:
            with torch.inference_mode():
                return call()

        def run_on_gpu() -> Any:
            result = run()
            torch.cuda.synchronize(device)
            return result

        def answers() -> list[np.ndarray]:
            return [to_numpy(tensor) for tensor in self._model.answers(run()).values()]

        return Call(run_on_gpu if device.type == "cuda" else run, answers)

    def read_back(self) -> Ran:
        import torch

        parameters = [tensor for tensor in self._model.module.parameters() if tensor.is_floating_point()]
        held = parameters or list(self._tensors.values())
        floats = [
            (str(tensor.dtype).removeprefix("torch."), tensor.numel()) for tensor in held if tensor.is_floating_point()
        ]
        dtype = dominant_type(floats) or self._options.dtype
        ran = Ran(str(held[0].device), dtype, torch.get_num_threads(), torch.get_num_interop_threads())
        ran.details = {"weights_dtype": dtype if parameters else None, "shapes": "dynamic"}
        if attention := getattr(getattr(self._model.module, "config", None), "_attn_implementation", None):
            ran.details["attention"] = attention
        if self._options.torch_compile:
            graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
            if not graphs:
                raise Unsupported("Asked for torch_compile, but PyTorch compiled no graph and ran eager. See job.log.")
            ran.details |= {"compiled_graphs": graphs, "shapes": "static"}
        if self._device.type == "cpu" and not _native_on_cpu(dtype):
            ran.cautions.append((f"This CPU has no {dtype} arithmetic, so PyTorch emulates it.", "Use float32 here."))
        return ran


def _native_on_cpu(dtype: str) -> bool:
    import torch

    if dtype == "bfloat16":
        return bool(
            torch.cpu._is_avx512_bf16_supported() or (_on_arm() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
        )
    return dtype != "float16" or _on_arm() or bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())


def _on_arm() -> bool:
    import platform

    return platform.machine() in ("aarch64", "arm64")


PLUGIN = PyTorchBackend
