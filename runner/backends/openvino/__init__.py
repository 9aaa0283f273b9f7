"""OpenVINO on the CPU. The timed process needs only openvino and numpy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from runner.backends.base import TORCH_IMPORTS, Backend, Export, Generator, Session
from runner.errors import Unsupported

if TYPE_CHECKING:
    from runner.measure.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.xml"
# For generation, as optimum-intel names them.
ENCODER_FILE = "openvino_encoder_model.xml"
DECODER_FILES = ("openvino_decoder_model.xml", "openvino_model.xml")
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
_CAPABILITIES = {"float32": "FP32", "float16": "FP16", "bfloat16": "BF16"}


class OpenVINOBackend(Backend):
    imports = ("numpy", "openvino")
    export_imports: ClassVar[tuple[str, ...]] = ("runner.backends.openvino.convert_generator",)
    generation_imports: ClassVar[tuple[tuple[str, ...], ...]] = (
        TORCH_IMPORTS,
        ("runner.backends.openvino.generation",),
    )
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

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.openvino.session import OpenVINOSession

        assert export is not None
        return OpenVINOSession(export / FILE, self.options, placement)

    def export_generator(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.openvino.convert_generator import convert_generator

        return convert_generator(model, example, folder, use_cache=self.options.use_cache)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.openvino.generation import OpenVINOGenerator

        assert export is not None
        return OpenVINOGenerator(export, self.options, placement)


PLUGIN = OpenVINOBackend
