"""ONNX Runtime GenAI: the graphs of its own model builder, in its own generation loop."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends._engine import Engine
from runner.backends.base import Export, Generator, RefineInputs, Shipped
from runner.backends.onnxruntime import OnnxRuntimeBackend
from runner.codec import JsonObject
from runner.errors import Unsupported, UsageError, suggest
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.source import ModelSpec

# The same weights with logits for every position, which a batch with padding needs.
PADDED_FILE = "model_for_padding.onnx"
# The builder ignores a name that it does not know.
_SETTINGS = ("block_size", "accuracy_level", "is_symmetric", "algo_config", "matmul_mixed_precision")


@dataclass
class OnnxRuntimeGenAIOptions(BackendOptions):
    quantization_config: JsonObject = option(
        {}, f"Settings of ONNX Runtime GenAI's model builder: {', '.join(_SETTINGS)}."
    )

    def validate(self) -> None:
        for name in self.quantization_config.keys() - set(_SETTINGS):
            raise UsageError(f"backend.quantization_config has no {name}. {suggest(name, _SETTINGS)}")

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options()
        if self.quantization == "none":
            idle["quantization_config"] = "backend.quantization"
        return idle


class OnnxRuntimeGenAIBackend(Engine):
    Options = OnnxRuntimeGenAIOptions
    generation_imports = ((f"{__name__}.session",),)
    refine_imports = (f"{__name__}.build",)
    packages = (*OnnxRuntimeBackend.packages, "onnxruntime-genai")
    extra_modules = ("onnxruntime_genai", "accelerate")
    builds_on = (OnnxRuntimeBackend,)

    def extra(self) -> str:
        return "onnxruntime-genai"

    def check(self, placement: Placement) -> None:
        if placement.gpu is not None:
            raise Unsupported(
                "backend=onnxruntime-genai runs on the CPU here. Use hardware=cpu or backend=onnxruntime."
            )
        if self.options.dtype != "float32":
            raise Unsupported(f"Asked for {self.options.dtype}, but on a CPU it computes in float32. Use float32.")
        if (placement.inter_op_threads or 1) > 1:
            raise Unsupported("ONNX Runtime GenAI runs one operator at a time. Leave hardware.inter_op_threads out.")

    def refine_options(self) -> JsonObject:
        """Its builder converts and quantises in one step, so that is the only stage."""
        return {name: getattr(self.options, name) for name in ("quantization", "quantization_config")}

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.onnxruntime_genai.build import build

        return build(self.options, material.spec, folder)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.onnxruntime_genai.session import GenAIModel

        assert export is not None
        return GenAIModel(export, placement, self.run_context.prompts)

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped:
        return Shipped(f"{__name__}.runtime:OnnxRuntimeGenAI", ["onnxruntime", "onnxruntime-genai"])

    def loading_code(self, folder: Path) -> str:
        return f'import onnxruntime_genai\n\nmodel = onnxruntime_genai.Model("{folder.name}")'


PLUGIN = OnnxRuntimeGenAIBackend
