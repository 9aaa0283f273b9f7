"""ONNX Runtime. The timed process needs only onnxruntime and numpy."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from runner.backends.base import TORCH_IMPORTS, Backend, Export, Generator, Session
from runner.errors import Unsupported
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.measure.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.onnx"
# Beside the decoder, for generation.
ENCODER_FILE = "encoder.onnx"
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


@dataclass
class OnnxRuntimeOptions(BackendOptions):
    provider: str = option("auto", "The execution provider; auto follows hardware.device.", choices=("auto", CPU, CUDA))
    use_io_binding: bool | None = option(
        None, "Bind inputs and outputs to buffers on the device; null means on a GPU, where it saves copies."
    )

    def provider_for(self, placement: Placement) -> str:
        if self.provider != "auto":
            return self.provider
        return CPU if placement.gpu is None else CUDA


class OnnxRuntimeBackend(Backend):
    Options = OnnxRuntimeOptions
    imports = ("numpy", "onnxruntime")
    export_imports: ClassVar[tuple[str, ...]] = ("runner.backends.onnxruntime.convert_generator",)
    generation_imports: ClassVar[tuple[tuple[str, ...], ...]] = (
        TORCH_IMPORTS,
        ("runner.backends.onnxruntime.generation",),
    )
    packages = ("onnxruntime", "onnxruntime-gpu", "onnx", "onnxscript")

    def check(self, placement: Placement) -> None:
        import onnxruntime

        provider = self.options.provider_for(placement)
        if provider not in onnxruntime.get_available_providers():
            raise Unsupported(
                f"Asked for {provider}, but this build of ONNX Runtime would use {CPU}. Install onnxruntime-gpu."
            )
        if (provider == CUDA) != (placement.gpu is not None):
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

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.onnxruntime.session import OnnxRuntimeSession

        assert export is not None
        return OnnxRuntimeSession(export / FILE, self.options, placement)

    def export_generator(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.onnxruntime.convert_generator import convert_generator

        return convert_generator(model, example, folder, use_cache=self.options.use_cache)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.onnxruntime.generation import OnnxRuntimeGenerator

        assert export is not None
        return OnnxRuntimeGenerator(export, self.options, placement)


PLUGIN = OnnxRuntimeBackend
