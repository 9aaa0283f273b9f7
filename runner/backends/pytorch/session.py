"""A PyTorch model on its device, and its forward pass."""

import contextlib
import functools
import platform
from typing import Any

import numpy as np
import torch

from runner.backends.base import Call, Ran, dominant_type
from runner.backends.pytorch import PyTorchOptions
from runner.errors import Unsupported
from runner.measure.cores import Placement
from runner.models.load import load_model
from runner.models.model import to_numpy
from runner.models.source import ModelSpec


class PyTorchSession:
    def __init__(self, options: PyTorchOptions, spec: ModelSpec, placement: Placement) -> None:
        torch.set_num_threads(placement.threads)
        if placement.inter_op_threads:
            # Settable once a process, so an inline sweep cannot change it; reading it back tells.
            with contextlib.suppress(RuntimeError):
                torch.set_num_interop_threads(placement.inter_op_threads)
        # cuDNN would compute float32 convolutions in TF32.
        torch.backends.cudnn.allow_tf32 = False
        self.options = options
        self.device = torch.device(placement.device)
        self.model = load_model(spec, options.dtype)
        self.model.module.to(self.device)
        self._example: list[torch.Tensor] = []
        self._graphs_before = _graphs() if options.torch_compile else 0
        if options.torch_compile:
            self.compile()

    def compile(self) -> None:
        self.model.module.compile()

    def place(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.tensor(array, device=self.device)
        return tensor.to(getattr(torch, self.options.dtype)) if tensor.is_floating_point() else tensor

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        tensors = {name: self.place(array) for name, array in inputs.items()}
        self._example = list(tensors.values())
        call = functools.partial(self.model.module, **tensors, **self.model.constants)
        device = self.device

        def run() -> Any:
            with torch.inference_mode():
                return call()

        def run_on_gpu() -> Any:
            result = run()
            torch.cuda.synchronize(device)
            return result

        def answers() -> list[np.ndarray]:
            return [to_numpy(tensor) for tensor in self.model.answers(run()).values()]

        return Call(run_on_gpu if device.type == "cuda" else run, answers)

    def compiled_graphs(self) -> int:
        return _graphs() - self._graphs_before if self.options.torch_compile else 0

    def read_back(self) -> Ran:
        parameters = [tensor for tensor in self.model.module.parameters() if tensor.is_floating_point()]
        held = parameters or self._example
        floats = [(type_name(tensor.dtype), tensor.numel()) for tensor in held if tensor.is_floating_point()]
        dtype = dominant_type(floats) or self.options.dtype
        ran = Ran(str(held[0].device), dtype, torch.get_num_threads(), torch.get_num_interop_threads())
        ran.details = {"weights_dtype": dtype if parameters else None, "shapes": "dynamic"}
        if attention := getattr(getattr(self.model.module, "config", None), "_attn_implementation", None):
            ran.details["attention"] = attention
        if self.options.torch_compile:
            if not (graphs := self.compiled_graphs()):
                raise Unsupported("Asked for torch_compile, but PyTorch compiled no graph and ran eager. See job.log.")
            ran.details |= {"compiled_graphs": graphs, "shapes": "static"}
        if self.device.type == "cpu" and not _native_on_cpu(dtype):
            ran.cautions.append((f"This CPU has no {dtype} arithmetic, so PyTorch emulates it.", "Use float32 here."))
        return ran


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _graphs() -> int:
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def _native_on_cpu(dtype: str) -> bool:
    arm = platform.machine() in ("aarch64", "arm64")
    if dtype == "bfloat16":
        return bool(torch.cpu._is_avx512_bf16_supported() or (arm and torch.ops.mkldnn._is_mkldnn_bf16_supported()))
    return dtype != "float16" or arm or bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())
