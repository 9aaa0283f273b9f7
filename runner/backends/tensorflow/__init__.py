"""TensorFlow, on keras-hub's models: eager, as a graph, or compiled by XLA."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends.base import Backend, Export, Generator, Session
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec


@dataclass
class TensorFlowOptions(BackendOptions):
    mode: str = option(
        "eager", "Run each operator at once, trace a graph, or compile it.", choices=("eager", "graph", "xla")
    )
    pad_to_multiple_of: int | None = option(
        None,
        "Pad a generation's prompts for this backend alone, so that fewer shapes are compiled.",
        low=1,
        high=65_536,
    )


class TensorFlowBackend(Backend):
    Options = TensorFlowOptions
    imports = ("runner.backends.tensorflow.generation",)
    generation_imports = (imports,)
    export_imports = ("runner.backends.tensorflow.convert",)
    packages = ("tensorflow", "keras", "keras-hub")
    extra_modules = ("tensorflow", "keras", "keras_hub")

    @property
    def compiles_in_first_call(self) -> bool:
        return self.options.mode != "eager"

    def extra(self) -> str:
        return "tensorflow"

    def check(self, placement: Placement) -> None:
        from runner.backends.tensorflow.libraries import tf

        if placement.gpu is not None and placement.gpu >= (seen := len(tf.config.list_physical_devices("GPU"))):
            raise Unsupported(
                f"Asked for {placement.device}, but TensorFlow sees {seen} GPUs. It needs CUDA libraries of its own: "
                "install 'tensorflow[and-cuda]', or use hardware=cpu."
            )

    def export_options(self) -> JsonObject:
        return {}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.tensorflow.convert import convert

        return convert(model, folder)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.tensorflow.session import TensorFlowSession

        assert export is not None
        if self.options.pad_to_multiple_of:
            raise Unsupported("backend.pad_to_multiple_of pads prompts. Use scenario=generation, or drop it.")
        return TensorFlowSession(export, self.options, placement)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.tensorflow.generation import TensorFlowGenerator

        assert export is not None
        return TensorFlowGenerator(export, self.options, placement)

    def loading_code(self, folder: Path) -> str:
        return (
            "from pathlib import Path\n"
            "from runner.backends.tensorflow.network import Network\n\n"
            f'model = Network(Path("{folder.name}")).backbone'
        )


PLUGIN = TensorFlowBackend
