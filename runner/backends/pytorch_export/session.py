"""An exported program or AOTInductor's package, and its forward pass."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.passes import move_to_device_pass

from runner.backends.base import Call, RuntimeInfo
from runner.backends.pytorch.session import TorchSession
from runner.backends.pytorch_export import FILE, SIGNATURE_FILE, PyTorchExportOptions
from runner.errors import JobError
from runner.machine.cores import Placement
from runner.models.model import to_numpy


class ExportedSession(TorchSession):
    def __init__(self, folder: Path, options: PyTorchExportOptions, placement: Placement) -> None:
        signature = json.loads((folder / SIGNATURE_FILE).read_bytes())
        self._shapes: dict[str, list[int | None]] = signature["inputs"]
        super().__init__(placement, signature["dtype"])
        if options.aot_inductor:
            index = -1 if placement.gpu is None else placement.gpu
            self._model = torch._inductor.aoti_load_package(folder / FILE, device_index=index)
        else:
            program = torch.export.load(folder / FILE)
            self._model = (move_to_device_pass(program, placement.device) if self.gpus else program).module()

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        call = functools.partial(self._model, *(self._placed(name, inputs[name]) for name in self._shapes))

        def run() -> Any:
            with torch.inference_mode():
                result = call()
            self.synchronize()
            return result

        return Call(run, lambda: [to_numpy(tensor) for tensor in run()])

    def read_back(self) -> RuntimeInfo:
        info = super().read_back()
        info.details["shapes"] = "dynamic" if any(None in shape for shape in self._shapes.values()) else "static"
        return info

    def _placed(self, name: str, array: np.ndarray) -> torch.Tensor:
        # A compiled package checks no size, and would read beyond the input's end.
        for axis, (taken, size) in enumerate(zip(self._shapes[name], array.shape, strict=True)):
            if taken not in (None, size):
                raise JobError(f"torch.export fixed axis {axis} of {name} at {taken}, and this is {size}.")
        return self.place(array)
