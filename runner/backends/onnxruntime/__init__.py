"""ONNX Runtime. The timed process needs only onnxruntime and numpy."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from runner.backends.base import Backend, Call, Export, Ran
from runner.errors import Unsupported
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    import numpy as np

    from runner.measure.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.onnx"
_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"


@dataclass
class OnnxRuntimeOptions(BackendOptions):
    provider: str = option(
        "auto", "The execution provider; auto follows hardware.device.", choices=("auto", _CPU, _CUDA)
    )


class OnnxRuntimeBackend(Backend):
    Options = OnnxRuntimeOptions
    imports = ("numpy", "onnxruntime")
    export_imports: ClassVar[tuple[str, ...]] = ("runner.backends.onnxruntime.convert",)
    packages = ("onnxruntime", "onnxruntime-gpu", "onnx", "onnxscript")

    def check(self, placement: Placement) -> None:
        import onnxruntime

        provider = self._provider(placement)
        if provider not in onnxruntime.get_available_providers():
            raise Unsupported(
                f"Asked for {provider}, but this build of ONNX Runtime would use {_CPU}. Install onnxruntime-gpu."
            )
        if (provider == _CUDA) != (placement.gpu is not None):
            raise Unsupported(
                f"{provider} does not run on hardware.device={placement.device}. Use backend.provider=auto."
            )
        if self.options.dtype != "float32":
            raise Unsupported(f"Asked for {self.options.dtype}, but ONNX graphs are exported in float32. Use float32.")

    def export_options(self) -> dict[str, Any]:
        return {}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.onnxruntime.convert import convert

        return convert(model, example, folder / FILE)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> OnnxRuntimeSession:
        assert export is not None
        return OnnxRuntimeSession(export / FILE, self._provider(placement), placement)

    def _provider(self, placement: Placement) -> str:
        if self.options.provider != "auto":
            return self.options.provider
        return _CPU if placement.gpu is None else _CUDA


class OnnxRuntimeSession:
    def __init__(self, file: Path, provider: str, placement: Placement) -> None:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        # Always set: by default it pins threads to cores outside the affinity mask.
        settings.intra_op_num_threads = placement.threads
        settings.inter_op_num_threads = placement.inter_op_threads or 1
        if settings.inter_op_num_threads > 1:
            settings.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
        self._gpu = placement.gpu
        chosen = {} if self._gpu is None else {"device_id": self._gpu, "use_tf32": 0}
        self._session = onnxruntime.InferenceSession(file, settings, providers=[(provider, chosen)])
        self._session.disable_fallback()
        if (used := self._session.get_providers()[0]) != provider:
            raise Unsupported(f"Asked for {provider}, but ONNX Runtime chose {used}. job.log says why.")

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        import onnxruntime

        # The exporter drops inputs that the graph does not use.
        feeds = {port.name: inputs[port.name] for port in self._session.get_inputs()}
        names = [port.name for port in self._session.get_outputs()]
        answers = functools.partial(self._session.run, names, feeds)
        if self._gpu is None:
            return Call(answers, answers)
        binding = self._session.io_binding()
        for name, array in feeds.items():
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", self._gpu))
        for name in names:
            binding.bind_output(name, "cuda", self._gpu)

        def run_on_gpu() -> None:
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()

        return Call(run_on_gpu, answers)

    def read_back(self) -> Ran:
        settings = self._session.get_session_options()
        provider = self._session.get_providers()[0]
        device = "cpu" if provider == _CPU else f"cuda:{self._session.get_provider_options()[provider]['device_id']}"
        types = {port.type for port in self._session.get_outputs()}
        dtype = next((half for half in ("float16", "bfloat16") if f"tensor({half})" in types), "float32")
        dynamic = any(not isinstance(size, int) for port in self._session.get_inputs() for size in port.shape)
        details = {"provider": provider, "shapes": "dynamic" if dynamic else "static"}
        return Ran(device, dtype, settings.intra_op_num_threads, settings.inter_op_num_threads, details)


PLUGIN = OnnxRuntimeBackend
