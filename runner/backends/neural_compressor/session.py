"""Runs what Neural Compressor has left: a compiled graph, or a PyTorch model with rounded weights."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch._inductor

from runner.backends.base import SIMULATED, Call, Operator, RuntimeInfo
from runner.backends.neural_compressor import FILE, INPUTS_FILE
from runner.backends.pytorch import facts
from runner.backends.pytorch.generation import PyTorchGenerator
from runner.backends.pytorch.loading import take_place
from runner.backends.pytorch.session import PyTorchSession
from runner.machine.cores import Placement
from runner.models.model import to_numpy


class CompiledSession:
    def __init__(self, folder: Path, placement: Placement) -> None:
        take_place(placement)
        self._names = json.loads((folder / INPUTS_FILE).read_bytes())
        self._model = torch._inductor.aoti_load_package(folder / FILE)

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        run = functools.partial(self._model, *(torch.tensor(inputs[name]) for name in self._names))
        return Call(run, lambda: [to_numpy(tensor) for tensor in run()])

    def read_back(self) -> RuntimeInfo:
        return RuntimeInfo("cpu", "float32", torch.get_num_threads(), torch.get_num_interop_threads())

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        return facts.profile(bind(), calls, trace, on_gpu=False)


class RoundedSession(PyTorchSession):
    def inspect(self, call: Call) -> dict[str, Any]:
        found = super().inspect(call)
        unpacked = any(hasattr(layer, "qweight") and hasattr(layer, "weight") for layer in self.model.module.modules())
        return found | {"quantization_method": SIMULATED} if unpacked else found


class RoundedGenerator(RoundedSession, PyTorchGenerator):
    pass
