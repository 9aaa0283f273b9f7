"""CTranslate2, for Whisper, T5 and the other encoder-decoders that it converts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends._engine import Engine
from runner.backends.base import Export, Generator, RefineInputs, Shipped
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.source import ModelSpec

# Its config.json is not transformers', so it has a folder of its own.
MODEL_FOLDER = "model"


@dataclass
class CTranslate2Options(BackendOptions):
    window_s: float | None = option(
        None,
        "Let Whisper hear this many seconds in place of 30, or a longer clip and 2 s. A broken transcript gets all 30.",
        low=0.02,
        high=30,
    )
    split_batches: bool = option(True, "Give each thread its own part of a batch. If false, they share each operator.")

    @property
    def is_lossy(self) -> bool:
        return super().is_lossy or self.window_s is not None

    @property
    def compute_type(self) -> str:
        return "int8_float32" if self.quantization == "int8" else "float32"

    def runtime_settings(self, placement: Placement, batch_size: int) -> RuntimeSettings:
        options: JsonObject = {"folder": MODEL_FOLDER, "compute_type": self.compute_type, "window_s": self.window_s}
        # Parts spare the threads from waiting for each other, but each part reads all the weights.
        options["replicas"] = math.gcd(placement.threads, batch_size) if self.split_batches else 1
        return RuntimeSettings(placement.threads, options)


class CTranslate2Backend(Engine):
    Options = CTranslate2Options
    generation_imports = ((f"{__name__}.session",),)
    refine_imports = (f"{__name__}.convert",)
    packages = ("ctranslate2",)
    extra_modules = ("ctranslate2",)

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        super().admit(generates=generates, dynamic=dynamic)
        if self.options.quantization == "int4":
            raise Unsupported("CTranslate2 has no int4 on a CPU. Use backend.quantization=int8.")

    def extra(self) -> str:
        return "ctranslate2"

    def check(self, placement: Placement) -> None:
        if placement.gpu is not None:
            raise Unsupported("backend=ctranslate2 runs on the CPU here. Use hardware=cpu or backend=pytorch.")
        if self.options.dtype != "float32":
            raise Unsupported(f"Asked for {self.options.dtype}, but on a CPU it computes in float32. Use float32.")
        if (placement.inter_op_threads or 1) > 1:
            raise Unsupported("CTranslate2 runs one operator at a time. Leave hardware.inter_op_threads out.")

    def refine_options(self) -> JsonObject:
        """Its converter also quantises, so that is the only stage."""
        return {"compute_type": self.options.compute_type}

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.ctranslate2.convert import convert

        return convert(material.spec, self.options.compute_type, folder / MODEL_FOLDER)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.ctranslate2.session import open_session

        assert export is not None
        batch_size = 1 if self.run_context.prompts.concurrent else model.shapes.batch_size
        return open_session(export, self.options.runtime_settings(placement, batch_size))

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped:
        prompts = self.run_context.prompts
        settings = self.options.runtime_settings(placement, 1 if prompts.concurrent else prompts.rows)
        return Shipped(f"{__name__}.runtime:CTranslate2", ["ctranslate2"], settings.options)

    def loading_code(self, folder: Path) -> str:
        kind = "models.Whisper" if (folder / MODEL_FOLDER / "vocabulary.json").exists() else "Translator"
        return f'import ctranslate2\n\nmodel = ctranslate2.{kind}("{folder.name}/{MODEL_FOLDER}")'


PLUGIN = CTranslate2Backend
