"""ONNX Runtime. The timed process of a forward pass needs only onnxruntime and numpy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends._settings import refuse_keep_float
from runner.backends.base import TORCH_IMPORTS, Backend, Export, Generator, RefineInputs, Session, Shipped
from runner.backends.onnxruntime.options import CPU, DYNAMO_OPSET, FILE, TORCHSCRIPT_OPSET, OnnxRuntimeOptions
from runner.codec import JsonObject
from runner.errors import Unsupported

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

__all__ = ["ENCODER_FILE", "FILE", "PLUGIN", "OnnxRuntimeBackend", "OnnxRuntimeOptions"]

# For an encoder-decoder that generates. FILE is then its decoder.
ENCODER_FILE = "encoder.onnx"


class OnnxRuntimeBackend(Backend):
    Options = OnnxRuntimeOptions
    imports = ("numpy", "onnxruntime")
    generation_imports = (TORCH_IMPORTS, (f"{__name__}.generation",))
    export_imports = (f"{__name__}.convert_generator",)
    refine_imports = (f"{__name__}.refine",)
    formats = ("onnx",)
    packages = ("onnxruntime", "onnxruntime-gpu", "onnx", "onnxscript")
    extra_modules = ("onnxruntime", "onnx", "onnxscript")
    profiles = True

    @property
    def has_streams(self) -> bool:
        return True

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        options = self.options
        traces = options.exporter == "torchscript"
        highest = TORCHSCRIPT_OPSET if traces else DYNAMO_OPSET
        if options.opset is not None and options.opset > highest:
            raise Unsupported(f"Asked for opset {options.opset}, but this exporter stops at {highest}. Use that.")
        refuse_keep_float(options, generates=generates)
        if generates and traces:
            raise Unsupported("Only the dynamo exporter writes a graph with a KV cache. Use backend=onnxruntime.")
        if not options.runtime_optimization and (options.auto_optimization or options.optimization_config):
            raise Unsupported(
                "backend.runtime_optimization=false contradicts auto_optimization and optimization_config. Drop one."
            )

    def extra(self) -> str:
        return "onnxruntime"

    def check(self, placement: Placement) -> None:
        import onnxruntime

        options, provider = self.options, self.options.provider_for(placement)
        if provider not in onnxruntime.get_available_providers():
            raise Unsupported(
                f"Asked for {provider}, but this build of ONNX Runtime would use {CPU}. "
                "Put onnxruntime-gpu in its place: scripts/setup --only onnxruntime-gpu"
            )
        if (provider == CPU) != (placement.gpu is None):
            raise Unsupported(
                f"{provider} does not run on hardware.device={placement.device}. Use backend.provider=auto."
            )
        if provider == CPU and options.provider_options:
            raise Unsupported(f"{CPU} takes no provider_options. Use backend.session_options.")
        if options.auto_optimization == "O4" and (provider == CPU or options.dtype != "float16"):
            raise Unsupported("O4 is O3 in float16, which needs a GPU and backend.dtype=float16. Use O3.")
        if options.dtype == "bfloat16" or (options.dtype == "float16" and provider == CPU):
            raise Unsupported(f"Asked for {options.dtype}, but {provider} would compute in float32. Use float32.")
        if options.dtype != "float32" and options.quantization.startswith("int8"):
            raise Unsupported("ONNX Runtime makes int8 from float32 graphs only. Use backend.dtype=float32.")
        if options.auto_quantization == "tensorrt" and options.quantization == "int8":
            raise Unsupported("TensorRT has no dynamic quantisation. Use backend.quantization=int8-static.")

    def export_options(self) -> JsonObject:
        return {name: getattr(self.options, name) for name in ("exporter", "opset", "exporter_optimizes")}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.onnxruntime.convert import convert

        return convert(model, example, folder / FILE, self.options)

    def export_generator(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.onnxruntime.convert_generator import convert_generator

        return convert_generator(model, example, folder, self.options)

    def adopt(self, file: Path, folder: Path, *, generates: bool) -> Export:
        from runner.backends.onnxruntime.graphs import adopt

        return adopt(file, folder, generates=generates)

    def refine_options(self) -> JsonObject | None:
        options = self.options
        fuses = options.optimization.enable_transformers_specific_optimizations
        if not fuses and not options.runs_passes and (options.dtype, options.quantization) == ("float32", "none"):
            return None
        names = ["dtype", "quantization", "auto_quantization", "quantization_config", "calibration_config"]
        names += ["calibration_samples", "keep_float", "runs_passes", "disabled_passes"]
        return {"fuses": fuses} | {name: getattr(options, name) for name in names}

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.onnxruntime.refine import refine

        return refine(self.options, material, folder)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.onnxruntime.session import OnnxRuntimeSession

        assert export is not None
        return OnnxRuntimeSession(export / FILE, self.options, placement)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.onnxruntime.generation import OnnxRuntimeGenerator

        assert export is not None
        return OnnxRuntimeGenerator(export, self.options, placement)

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped | None:
        if generates:
            return None
        package = "onnxruntime" if placement.gpu is None else "onnxruntime-gpu[cuda,cudnn]"
        return Shipped(f"{__name__}.runtime:OnnxRuntime", [package], self.options.runtime_settings(placement).options)

    def loading_code(self, folder: Path) -> str:
        parts = {"model": FILE} | ({"encoder": ENCODER_FILE} if (folder / ENCODER_FILE).exists() else {})
        lines = [f'{name} = onnxruntime.InferenceSession("{folder.name}/{file}")' for name, file in parts.items()]
        return "\n".join(["import onnxruntime", "", *lines])


PLUGIN = OnnxRuntimeBackend
