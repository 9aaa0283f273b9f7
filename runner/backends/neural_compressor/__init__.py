"""Intel Neural Compressor's PyTorch package."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from runner.backends.base import TORCH_IMPORTS, Backend, Export, Generator, RefineInputs, Session
from runner.backends.pytorch import PyTorchBackend, PyTorchOptions
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.source import ModelSpec
from runner.schema.groups import QuantizingOptions
from runner.schema.option import option

FILE = "model.pt2"
# The names of the compiled model's inputs, in order.
INPUTS_FILE = "inputs.json"


@dataclass
class NeuralCompressorOptions(QuantizingOptions):
    weight_only: bool = option(False, "With int8, quantise only the weights, as int4 does.")

    @property
    def compiles(self) -> bool:
        """Whether activations are quantised too, in which case Inductor must compile the model."""
        return self.quantization == "int8-static" or (self.quantization == "int8" and not self.weight_only)

    @property
    def needs_inputs(self) -> bool:
        return self.compiles

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options()
        if self.quantization != "int8":
            idle["weight_only"] = "backend.quantization=int8"
        return idle


class NeuralCompressorBackend(Backend):
    Options = NeuralCompressorOptions
    imports = TORCH_IMPORTS
    generation_imports = (TORCH_IMPORTS,)
    refine_imports = ("runner.backends.neural_compressor.quantize",)
    packages = ("neural-compressor-pt", "torchao")
    extra_modules = ("neural_compressor", "torchao", "accelerate")
    profiles = True

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        super().admit(generates=generates, dynamic=dynamic)
        if generates and self.options.compiles:
            raise Unsupported(
                "Neural Compressor quantises activations only in a graph without a KV cache. For generation use int4, "
                "or backend.weight_only=true."
            )
        if dynamic and self.options.compiles:
            raise Unsupported("Neural Compressor's kernels are compiled for one shape. Drop scenario.dynamic.")

    def extra(self) -> str:
        return "neural-compressor"

    def check(self, placement: Placement) -> None:
        options = self.options
        if options.quantization == "none":
            raise Unsupported("Neural Compressor only quantises. For an unquantised model, use backend=pytorch.")
        if placement.gpu is not None:
            raise Unsupported(f"Asked for {placement.device}, but Neural Compressor runs on CPUs. Use hardware=cpu.")
        if options.dtype != "float32":
            raise Unsupported(f"Asked for {options.dtype}, but what Neural Compressor leaves is float32. Use float32.")
        if options.compiles and not any(map(shutil.which, ("g++", "clang++"))):
            raise Unsupported(
                "Neural Compressor's integer kernels are compiled, which needs a C++ compiler. Install g++."
            )

    def refine_options(self) -> JsonObject:
        names = ("quantization", "weight_only", "quantization_config", "calibration_samples")
        return {name: getattr(self.options, name) for name in names}

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.neural_compressor.quantize import round_weights, with_activations

        if self.options.compiles:
            return with_activations(self.options, material, folder)
        return round_weights(self.options, material, folder)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.neural_compressor.session import CompiledSession, RoundedSession

        assert export is not None
        if self.options.compiles:
            return CompiledSession(export, placement)
        return RoundedSession(PyTorchOptions(), model, export, placement)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.neural_compressor.session import RoundedGenerator

        return RoundedGenerator(PyTorchOptions(use_cache=self.options.use_cache), model, export, placement)

    def loading_code(self, folder: Path) -> str:
        if not self.options.compiles:
            return PyTorchBackend(PyTorchOptions()).loading_code(folder)
        return (
            "import torch._inductor\n\n"
            f"# It takes the tensors that {INPUTS_FILE} names, by position, and runs on this kind of CPU.\n"
            f'model = torch._inductor.aoti_load_package("{folder.name}/{FILE}")'
        )


PLUGIN = NeuralCompressorBackend
