"""PyTorch, eager or compiled."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from runner.backends.base import TORCH_IMPORTS, Backend, Generator, Session
from runner.errors import Unsupported
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.measure.cores import Placement
    from runner.models.source import ModelSpec


@dataclass
class PyTorchOptions(BackendOptions):
    torch_compile: bool = option(False, "Compile the forward pass with torch.compile. Needs a C++ compiler.")


class PyTorchBackend(Backend):
    Options = PyTorchOptions
    imports = TORCH_IMPORTS
    generation_imports: ClassVar[tuple[tuple[str, ...], ...]] = (TORCH_IMPORTS,)

    def check(self, placement: Placement) -> None:
        import torch

        if placement.gpu is not None and placement.gpu >= torch.cuda.device_count():
            raise Unsupported(
                f"Asked for {placement.device}, but PyTorch sees {torch.cuda.device_count()} CUDA devices. "
                "Use hardware=cpu."
            )

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.pytorch.session import PyTorchSession

        return PyTorchSession(self.options, model, placement)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.pytorch.generation import PyTorchGenerator

        return PyTorchGenerator(self.options, model, placement)


PLUGIN = PyTorchBackend
