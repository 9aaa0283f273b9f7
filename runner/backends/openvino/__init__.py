"""OpenVINO on the CPU. The timed process needs only openvino and numpy."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends._settings import refuse_keep_float
from runner.backends.base import TORCH_IMPORTS, Backend, Export, Generator, RefineInputs, Session, Shipped
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement, physical_cores
from runner.machine.instructions import has_vnni
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import GraphOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.xml"
# For generation, as optimum-intel names them.
ENCODER_FILE = "openvino_encoder_model.xml"
DECODER_FILES = ("openvino_decoder_model.xml", "openvino_model.xml")
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
HINTS = {dtype: hint for hint, dtype in DTYPES.items()}
# An older openvino-telemetry cannot be switched off.
PACKAGES = ["openvino", "openvino-telemetry"]
_CAPABILITIES = {"float32": "FP32", "float16": "FP16", "bfloat16": "BF16"}


@dataclass
class OpenVINOOptions(GraphOptions):
    performance_hint: str = option(
        "latency",
        "Whether OpenVINO uses its threads for one quick call, or for several at once.",
        choices=("latency", "throughput"),
    )
    static_shapes: bool = option(False, "Compile for the inputs' exact shapes. Not for generation.")
    ov_config: JsonObject = option({}, "Properties of OpenVINO's CPU device, such as KV_CACHE_PRECISION.")

    @property
    def calibrates(self) -> bool:
        with_data = ("awq", "scale_estimation", "gptq", "lora_correction")
        return super().calibrates or any(self.quantization_config.get(name) for name in with_data)

    @property
    def needs_vnni(self) -> bool:
        """Whether both factors of its products get 8 bits, which would overflow on other x86 CPUs."""
        return self.quantization == "int8-static" and has_vnni()

    def runtime_settings(self, placement: Placement) -> RuntimeSettings:
        files = {"file": FILE, "decoder_files": DECODER_FILES, "encoder_file": ENCODER_FILE}
        options: JsonObject = {"properties": self._properties(placement), "use_cache": self.use_cache, **files}
        options["needs_vnni"] = self.needs_vnni
        return RuntimeSettings(placement.threads, options, streams=placement.streams)

    def _properties(self, placement: Placement) -> JsonObject:
        """What the CPU device is asked for, beside the threads. It would choose each of these by the hardware."""
        settings: JsonObject = {
            "PERFORMANCE_HINT": self.performance_hint.upper(),
            "INFERENCE_PRECISION_HINT": HINTS[self.dtype],  # Recent Xeons default to bf16.
            "KV_CACHE_PRECISION": HINTS[self.dtype],  # The default is a lower precision.
            # With VNNI, int8 and int4 weights get int8 activations. A model that was checked without must not get them.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": "32" if has_vnni() and self.dtype == "float32" else "0",
        }
        if placement.threads > physical_cores(placement.cores):
            settings["ENABLE_HYPER_THREADING"] = True  # Otherwise threads are capped at the physical cores.
        given = self.ov_config.items()
        return settings | {name.upper(): value if isinstance(value, bool) else str(value) for name, value in given}


class OpenVINOBackend(Backend):
    Options = OpenVINOOptions
    imports = ("numpy", "openvino")
    export_imports = (f"{__name__}.convert",)
    refine_imports = (f"{__name__}.refine",)
    formats = ("openvino", "onnx")
    generation_imports = (TORCH_IMPORTS, (f"{__name__}.generation",))
    packages = ("openvino", "optimum-intel", "optimum", "nncf")
    extra_modules = ("openvino", "nncf")
    profiles = True

    @property
    def has_streams(self) -> bool:
        return not self.options.static_shapes

    @property
    def compiles_in_first_call(self) -> bool:
        return self.options.static_shapes

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        super().admit(generates=generates, dynamic=dynamic)
        refuse_keep_float(self.options, generates=generates)
        if generates and self.options.static_shapes:
            raise Unsupported("A generation's cache grows, so its shapes are dynamic. Drop backend.static_shapes.")
        if dynamic and self.options.static_shapes:
            raise Unsupported("scenario.dynamic contradicts backend.static_shapes. Drop one.")

    def extra(self) -> str:
        return "openvino"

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

    def export_options(self) -> JsonObject:
        return {}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.openvino.convert import convert

        return convert(model, example, folder / FILE)

    def adopt(self, file: Path, folder: Path, *, generates: bool) -> Export:
        from runner.backends.openvino.graphs import adopt

        return adopt(file, folder, generates=generates)

    def refine_options(self) -> JsonObject | None:
        names = ("quantization", "quantization_config", "calibration_samples", "keep_float", "needs_vnni")
        return None if self.options.quantization == "none" else {name: getattr(self.options, name) for name in names}

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.openvino.refine import refine

        return refine(self.options, material, folder)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.openvino.session import OpenVINOSession

        assert export is not None
        return OpenVINOSession(export / FILE, self.options, placement)

    def export_generator(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.openvino.convert import convert_generator

        return convert_generator(model, example, folder, use_cache=self.options.use_cache)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.openvino.generation import OpenVINOGenerator

        assert export is not None
        return OpenVINOGenerator(export, self.options, placement)

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped | None:
        if self.options.static_shapes:
            return None
        runtime = f"{__name__}.runtime:{'OpenVINOSteps' if generates else 'OpenVINO'}"
        return Shipped(runtime, PACKAGES, self.options.runtime_settings(placement).options)

    def loading_code(self, folder: Path) -> str:
        lines = ["import openvino", "", f'settings = {{"INFERENCE_PRECISION_HINT": "{HINTS[self.options.dtype]}"}}']
        for file in sorted(folder.glob("*.xml")):
            name = "encoder" if file.name == ENCODER_FILE else "model"
            lines.append(f'{name} = openvino.Core().compile_model("{folder.name}/{file.name}", "CPU", settings)')
        return "\n".join(lines)


PLUGIN = OpenVINOBackend
