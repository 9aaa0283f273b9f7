"""A graph from torch.export, run by PyTorch or compiled by AOTInductor."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends.base import TORCH_IMPORTS, Backend, Export, Session
from runner.backends.pytorch import PyTorchBackend, PyTorchOptions
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.pt2"
# The graph's inputs in order, with their shapes, and the dtype that it computes in.
SIGNATURE_FILE = "signature.json"


@dataclass
class PyTorchExportOptions(BackendOptions):
    strict: bool = option(True, "Have TorchDynamo analyse the code, which refuses what a trace might get wrong.")
    aot_inductor: bool = option(False, "Compile the graph ahead of time with AOTInductor. Needs a C++ compiler.")


class PyTorchExportBackend(Backend):
    Options = PyTorchExportOptions
    # A graph may call operators that transformers registers.
    imports = TORCH_IMPORTS
    export_imports = (f"{__name__}.convert",)
    profiles = True
    portable = False

    def check(self, placement: Placement) -> None:
        PyTorchBackend(PyTorchOptions()).check(placement)
        if self.options.aot_inductor and not any(map(shutil.which, ("g++", "clang++"))):
            raise Unsupported("AOTInductor needs a C++ compiler. Install g++.")

    def export_options(self) -> JsonObject:
        return {name: getattr(self.options, name) for name in ("strict", "aot_inductor", "dtype")}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.pytorch_export.convert import convert

        return convert(model, example, folder, self.options, self.run_context)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.pytorch_export.session import ExportedSession

        assert export is not None
        return ExportedSession(export, self.options, placement)

    def loading_code(self, folder: Path) -> str:
        path = f'"{folder.name}/{FILE}"'
        load = f"_inductor.aoti_load_package({path})" if self.options.aot_inductor else f"export.load({path}).module()"
        return (
            f"import torch._inductor\n\n# It takes the tensors that {SIGNATURE_FILE} names, by position.\n"
            f"model = torch.{load}"
        )


PLUGIN = PyTorchExportBackend
