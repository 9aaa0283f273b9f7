"""OpenVINO on the CPU. The timed process needs only openvino and numpy."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from runner.backends.base import Backend, Call, Export, Ran
from runner.errors import Unsupported
from runner.measure.cores import physical_cores

if TYPE_CHECKING:
    import numpy as np

    from runner.measure.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.xml"
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
_HINTS = {dtype: hint for hint, dtype in DTYPES.items()}
_CAPABILITIES = {"float32": "FP32", "float16": "FP16", "bfloat16": "BF16"}


class OpenVINOBackend(Backend):
    imports = ("numpy", "openvino")
    export_imports: ClassVar[tuple[str, ...]] = ("runner.backends.openvino.convert",)
    packages = ("openvino", "optimum-intel", "optimum")

    def check(self, placement: Placement) -> None:
        if placement.gpu is not None:
            raise Unsupported(f"Asked for {placement.device}, but OpenVINO has no CUDA device. Use hardware=cpu.")
        if (placement.inter_op_threads or 1) > 1:
            raise Unsupported("OpenVINO runs one operator at a time. Leave hardware.inter_op_threads out.")
        dtype = self.options.dtype
        if dtype != "float32":
            import openvino

            if _CAPABILITIES[dtype] not in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
                raise Unsupported(f"Asked for {dtype}, but OpenVINO computes in float32 on this CPU. Use float32.")

    def export_options(self) -> dict[str, Any]:
        return {}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.openvino.convert import convert

        return convert(model, example, folder / FILE)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> OpenVINOSession:
        assert export is not None
        return OpenVINOSession(export / FILE, self.options.dtype, placement)


class OpenVINOSession:
    def __init__(self, file: Path, dtype: str, placement: Placement) -> None:
        import openvino

        settings: dict[str, Any] = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": _HINTS[dtype],  # Recent Xeons default to bf16.
            "INFERENCE_NUM_THREADS": placement.threads,
        }
        if placement.threads > physical_cores(placement.cores):
            settings["ENABLE_HYPER_THREADING"] = True  # Or it clamps the threads to whole cores.
        self._compiled = openvino.Core().compile_model(file, "CPU", settings)

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        import openvino

        request = self._compiled.create_infer_request()
        for port in self._compiled.inputs:
            array = inputs[next(name for name in inputs if name in port.get_names())]
            request.set_tensor(port, openvino.Tensor(array.astype(port.get_element_type().to_dtype())))

        def answers() -> list[np.ndarray]:
            request.infer(share_outputs=True)
            return [tensor.data.copy() for tensor in request.output_tensors]

        return Call(functools.partial(request.infer, share_outputs=True), answers)

    def read_back(self) -> Ran:
        read = self._compiled.get_property
        precision = read("INFERENCE_PRECISION_HINT").get_type_name()
        dynamic = any(port.get_partial_shape().is_dynamic for port in self._compiled.inputs)
        details = {"shapes": "dynamic" if dynamic else "static", "streams": int(str(read("NUM_STREAMS")))}
        device = "".join(read("EXECUTION_DEVICES")).lower()
        return Ran(device, DTYPES.get(precision, precision), read("INFERENCE_NUM_THREADS"), 1, details)


PLUGIN = OpenVINOBackend
