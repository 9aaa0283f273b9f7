"""Runs Neural Compressor's result: a compiled graph, or a PyTorch model with rounded weights."""

import functools
import json
from pathlib import Path

import numpy as np
import torch
import torch._inductor

from runner.backends.base import SIMULATED, Call
from runner.backends.neural_compressor import FILE, INPUTS_FILE
from runner.backends.pytorch.generation import PyTorchGenerator
from runner.backends.pytorch.session import PyTorchSession, TorchSession
from runner.codec import JsonObject
from runner.machine.cores import Placement
from runner.models.model import to_numpy


class CompiledSession(TorchSession):
    def __init__(self, folder: Path, placement: Placement) -> None:
        super().__init__(placement, "float32")
        self._names = json.loads((folder / INPUTS_FILE).read_bytes())
        self._model = torch._inductor.aoti_load_package(folder / FILE)

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        run = functools.partial(self._model, *(torch.tensor(inputs[name]) for name in self._names))
        return Call(run, lambda: [to_numpy(tensor) for tensor in run()])


class RoundedSession(PyTorchSession):
    def inspect(self, call: Call) -> JsonObject:
        found = super().inspect(call)
        unpacked = any(hasattr(layer, "qweight") and hasattr(layer, "weight") for layer in self.model.module.modules())
        return found | {"quantization_method": SIMULATED} if unpacked else found


class RoundedGenerator(RoundedSession, PyTorchGenerator):
    pass
