"""llama.cpp, through the user's own llama-server."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends._engine import PROMPT_CACHE_HELP, Engine, must_be_a_decoder, tokenizer_of
from runner.backends.base import Export, RefineInputs, Session, Shipped
from runner.backends.llamacpp import programs
from runner.codec import JsonObject
from runner.errors import Unsupported, UsageError
from runner.models.prompts import PromptFacts
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import BackendOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

FILE = "model.gguf"
# Beside the model: the type of most of its weights, which takes seconds to read from the model itself.
TYPE_FILE = "weights.txt"
# As llama-server chooses by itself.
_USUAL_SLOTS = 4
_TYPES = {"int8": "Q8_0", "int4": "Q4_0", "float16": "F16", "bfloat16": "BF16"}


@dataclass
class LlamaCppOptions(BackendOptions):
    gguf_type: str | None = option(None, "Any type of llama-quantize, such as Q4_K_M, in place of `quantization`.")
    prompt_cache: bool = option(False, PROMPT_CACHE_HELP)
    server: str | None = option(None, "The path of llama-server; null looks on the PATH.", operator=True, verbatim=True)
    server_arguments: list[str | int | float | bool] = option(
        [], "More arguments for llama-server, such as [--flash-attn,off].", operator=True
    )
    timeout: float = option(300.0, "Give up when the server is silent for this many seconds.", low=0.1, identity=False)
    start_timeout: float = option(600.0, "Wait this many seconds for llama-server to start.", low=0.1, identity=False)

    def validate(self) -> None:
        if self.server is not None:
            self.server = str(Path(shutil.which(self.server) or self.server).expanduser().absolute())
        if self.gguf_type is not None:
            if not re.fullmatch(r"[A-Za-z]\w*", self.gguf_type, re.ASCII):
                raise UsageError(f"backend.gguf_type={self.gguf_type} is not a type's name. Give one such as Q4_K_M.")
            self.gguf_type = self.gguf_type.upper()

    @property
    def bits(self) -> int:
        named = re.search(r"\d+", self.gguf_type or "")
        return int(named[0]) if named else super().bits

    @property
    def wanted_type(self) -> str | None:
        return self.gguf_type or _TYPES.get(self.quantization) or _TYPES.get(self.dtype)

    def runtime_settings(self, placement: Placement, slots: int, *, in_float32: bool) -> RuntimeSettings:
        device, layers = ("none", "0") if placement.gpu is None else (f"CUDA{placement.gpu}", "999")
        # Its flash attention and its usual cache would compute in float16.
        exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"] if in_float32 else []
        arguments = ["--device", device, "--gpu-layers", layers, *exact, *map(str, self.server_arguments)]
        options = {"file": FILE, "slots": slots, "arguments": arguments, "prompt_cache": self.prompt_cache}
        return RuntimeSettings(placement.threads, options)


def slots_for(prompts: PromptFacts) -> int:
    """The requests that the server answers at once."""
    return _USUAL_SLOTS if prompts.concurrent and prompts.rows == 1 else prompts.rows


def weights_type(folder: Path) -> str:
    return (folder / TYPE_FILE).read_text()


class LlamaCppBackend(Engine):
    Options = LlamaCppOptions
    generation_imports = ((f"{__name__}.session",),)
    export_imports = (f"{__name__}.convert", f"{__name__}.files")
    refine_imports = (f"{__name__}.files",)
    formats = ("gguf",)
    packages = ("gguf",)
    extra_modules = ("gguf", "accelerate")
    strategies = ("greedy", "sample")
    starts_a_server = True
    # Each slot sets a whole context's memory aside, so `batches_prompts` stays off.
    batches_requests = True

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        super().admit(generates=generates, dynamic=dynamic)
        options = self.options
        types_given = [options.gguf_type is not None, options.quantization != "none", options.dtype in _TYPES]
        if types_given.count(True) > 1:
            raise Unsupported("A GGUF file has one type. Give only one of backend.dtype, quantization and gguf_type.")

    def extra(self) -> str:
        return "llamacpp"

    def program_versions(self) -> dict[str, str]:
        return programs.versions(self.options.server)

    def check(self, placement: Placement) -> None:
        programs.find("llama-server", self.options.server)
        if self.options.wanted_type:
            programs.find("llama-quantize", self.options.server)
        if (placement.inter_op_threads or 1) > 1:
            raise Unsupported("llama.cpp runs one operator at a time. Leave hardware.inter_op_threads out.")

    def export_options(self) -> JsonObject:
        return {}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.llamacpp.convert import convert
        from runner.backends.llamacpp.files import describe

        must_be_a_decoder(model.module)
        assert self.run_context.spec is not None
        cautions = convert(model.module, tokenizer_of(self.run_context.spec), folder / FILE)
        return describe("runner", folder, cautions)

    def adopt(self, file: Path, folder: Path, *, generates: bool) -> Export:
        from runner.backends.llamacpp.files import describe

        (folder / FILE).symlink_to(file)
        return describe("given", folder)

    def refine_options(self) -> JsonObject | None:
        return {"type": wanted} if (wanted := self.options.wanted_type) else None

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.llamacpp.files import quantize

        assert material.source is not None
        return quantize(self.options, material.source, folder, material.placement.threads)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.llamacpp.session import LlamaServer

        assert export is not None
        return LlamaServer(export, self.options, placement, self.run_context)

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped:
        files = self.run_context.files
        in_float32 = files is not None and weights_type(files) == "float32"
        settings = self.options.runtime_settings(placement, slots_for(self.run_context.prompts), in_float32=in_float32)
        program = {"LLAMA_SERVER": programs.find("llama-server", self.options.server)} if files else {}
        return Shipped(f"{__name__}.runtime:LlamaCpp", ["httpx"], settings.options, program)

    def loading_code(self, folder: Path) -> str:
        return f'import subprocess\n\nsubprocess.run(["llama-server", "--model", "{folder.name}/{FILE}"])'


PLUGIN = LlamaCppBackend
