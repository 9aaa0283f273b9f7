"""An OpenVINO model compiled for the CPU, and its forward pass."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import openvino

from runner.backends.base import Call, Ran
from runner.backends.openvino import DTYPES
from runner.measure.cores import Placement, physical_cores
from runner.schema.groups import BackendOptions

_HINTS = {dtype: hint for hint, dtype in DTYPES.items()}


class OpenVINOSession:
    def __init__(self, file: Path, options: BackendOptions, placement: Placement) -> None:
        settings: dict[str, Any] = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": _HINTS[options.dtype],  # Recent Xeons default to bf16.
            "KV_CACHE_PRECISION": _HINTS[options.dtype],  # It would be narrower, in silence.
            "INFERENCE_NUM_THREADS": placement.threads,
        }
        if placement.threads > physical_cores(placement.cores):
            settings["ENABLE_HYPER_THREADING"] = True  # Or it clamps the threads to whole cores.
        self.compiled = openvino.Core().compile_model(file, "CPU", settings)
        self.request = self.compiled.create_infer_request()

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        request, tensors = self.request, {}
        for index, port in enumerate(self.compiled.inputs):
            array = inputs[next(name for name in inputs if name in port.get_names())]
            tensors[index] = openvino.Tensor(array.astype(port.get_element_type().to_dtype()))
        feed = functools.partial(request.set_input_tensors, tensors)

        def answers() -> list[np.ndarray]:
            feed()
            request.infer(share_outputs=True)
            return [tensor.data.copy() for tensor in request.output_tensors]

        return Call(functools.partial(request.infer, share_outputs=True), answers, feed)

    def read_type(self, name: str) -> str:
        precision = self.compiled.get_property(name).get_type_name()
        return DTYPES.get(precision, precision)

    def read_back(self) -> Ran:
        read = self.compiled.get_property
        dynamic = any(port.get_partial_shape().is_dynamic for port in self.compiled.inputs)
        details = {"shapes": "dynamic" if dynamic else "static", "streams": int(str(read("NUM_STREAMS")))}
        device = "".join(read("EXECUTION_DEVICES")).lower()
        return Ran(device, self.read_type("INFERENCE_PRECISION_HINT"), read("INFERENCE_NUM_THREADS"), 1, details)
