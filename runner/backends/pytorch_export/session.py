"""An exported program or AOTInductor's package, and its forward pass."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.passes import move_to_device_pass

from runner.backends.base import Call, Operator, RuntimeInfo
from runner.backends.pytorch import facts
from runner.backends.pytorch.loading import take_place
from runner.backends.pytorch_export import FILE, SIGNATURE_FILE, PyTorchExportOptions
from runner.errors import JobError
from runner.machine.cores import Placement
from runner.models.model import to_numpy


class ExportedSession:
    def __init__(self, folder: Path, options: PyTorchExportOptions, placement: Placement) -> None:
        take_place(placement)
        signature = json.loads((folder / SIGNATURE_FILE).read_bytes())
        self._shapes: dict[str, list[int | None]] = signature["inputs"]
        self._dtype: str = signature["dtype"]
        self._device, self._gpus = placement.device, [] if placement.gpu is None else [placement.gpu]
        if options.aot_inductor:
            index = -1 if placement.gpu is None else placement.gpu
            self._model = torch._inductor.aoti_load_package(folder / FILE, device_index=index)
        else:
            program = torch.export.load(folder / FILE)
            self._model = (move_to_device_pass(program, self._device) if self._gpus else program).module()

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        call = functools.partial(self._model, *(self._placed(name, inputs[name]) for name in self._shapes))

        def run() -> Any:
            with torch.inference_mode():
                result = call()
            for gpu in self._gpus:
                torch.cuda.synchronize(gpu)
            return result

        return Call(run, lambda: [to_numpy(tensor) for tensor in run()])

    def read_back(self) -> RuntimeInfo:
        dynamic = any(None in shape for shape in self._shapes.values())
        ran = RuntimeInfo(self._device, self._dtype, torch.get_num_threads(), torch.get_num_interop_threads())
        ran.details["shapes"] = "dynamic" if dynamic else "static"
        ran.cautions += [] if self._gpus else facts.emulation(self._dtype)
        return ran

    def inspect(self, call: Call) -> dict[str, Any]:
        return facts.device_memory(self._gpus)

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        return facts.profile(bind(), calls, trace, on_gpu=bool(self._gpus))

    def _placed(self, name: str, array: np.ndarray) -> torch.Tensor:
        # A compiled package checks no size, and would read beyond the input's end.
        for axis, (taken, size) in enumerate(zip(self._shapes[name], array.shape, strict=True)):
            if taken not in (None, size):
                raise JobError(f"torch.export fixed axis {axis} of {name} at {taken}, and this is {size}.")
        tensor = torch.tensor(array, device=self._device)
        return tensor.to(getattr(torch, self._dtype)) if tensor.is_floating_point() else tensor
