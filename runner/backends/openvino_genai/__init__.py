"""OpenVINO GenAI: the files of backend=openvino, in OpenVINO's own generation loop."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.backends._engine import PROMPT_CACHE_HELP, Engine, must_be_a_decoder, tokenizer_of
from runner.backends.base import Export, RefineInputs, Session, Shipped
from runner.backends.openvino import HINTS, PACKAGES, OpenVINOBackend, OpenVINOOptions
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import QuantizingOptions
from runner.schema.option import option

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.decoding import Decoding
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec
    from runner.schema.load import LoadOptions


@dataclass
class OpenVINOGenAIOptions(QuantizingOptions):
    ov_config: JsonObject = option({}, "Properties of OpenVINO's CPU device, such as KV_CACHE_PRECISION.")
    prompt_cache: bool = option(False, PROMPT_CACHE_HELP)
    prompt_lookup: int = option(
        0, "Guess this many tokens ahead from the text so far, and keep those that are right.", low=0, high=32
    )

    @property
    def plain(self) -> OpenVINOOptions:
        """The same, for backend=openvino."""
        ours = ("prompt_cache", "prompt_lookup")
        return OpenVINOOptions(**{name: value for name, value in vars(self).items() if name not in ours})

    @property
    def calibrates(self) -> bool:
        return self.plain.calibrates

    def runtime_settings(self, placement: Placement) -> RuntimeSettings:
        properties = self.plain.runtime_settings(placement).options["properties"]
        options = {"properties": properties, "prompt_cache": self.prompt_cache, "prompt_lookup": self.prompt_lookup}
        return RuntimeSettings(placement.threads, options)


class OpenVINOGenAIBackend(Engine):
    Options = OpenVINOGenAIOptions
    imports = OpenVINOBackend.imports
    generation_imports = (imports, (f"{__name__}.session",))
    export_imports = OpenVINOBackend.export_imports
    refine_imports = OpenVINOBackend.refine_imports
    packages = (*OpenVINOBackend.packages, "openvino-genai", "openvino-tokenizers")
    extra_modules = ("openvino_genai",)
    builds_on = (OpenVINOBackend,)
    batches_requests = True

    @property
    def batches_prompts(self) -> bool:
        return not self.options.prompt_cache

    @property
    def needs_whole_answers(self) -> bool:
        return bool(self.options.prompt_lookup)

    def admit_decoding(self, decoding: Decoding) -> None:
        super().admit_decoding(decoding)
        if self.options.prompt_lookup and decoding.num_beams > 1:
            raise Unsupported("A search with beams cannot guess ahead. Drop backend.prompt_lookup.")

    def admit_load(self, traffic: LoadOptions) -> None:
        super().admit_load(traffic)
        if self.options.prompt_lookup:
            raise Unsupported("Traffic has forced tokens, which are too easy to guess. Drop backend.prompt_lookup.")
        if self.options.prompt_cache:
            raise Unsupported("OpenVINO GenAI's prompt cache spoils concurrent answers. Drop backend.prompt_cache.")

    def extra(self) -> str:
        return "openvino-genai"

    def check(self, placement: Placement) -> None:
        OpenVINOBackend(self.options.plain).check(placement)

    def export_options(self) -> JsonObject:
        return {}

    def export(self, model: Model, example: Inputs, folder: Path) -> Export:
        from runner.backends.openvino.convert import convert_generator
        from runner.backends.openvino_genai.files import write_tokenizer

        must_be_a_decoder(model.module)
        assert self.run_context.spec is not None
        # The pipeline rewrites the attention as it loads, and then picks the last position's logits itself.
        written = convert_generator(model, example, folder, use_cache=True, last_logits=False)
        written.cautions += write_tokenizer(tokenizer_of(self.run_context.spec), folder)
        return written

    def refine_options(self) -> JsonObject | None:
        return OpenVINOBackend(self.options.plain).refine_options()

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.openvino_genai.files import copy_the_rest

        assert material.source is not None
        written = OpenVINOBackend(self.options.plain).refine(material, folder)
        copy_the_rest(material.source, folder)
        return written

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.openvino_genai.session import Pipeline

        assert export is not None
        return Pipeline(export, self.options, placement, self.run_context)

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped:
        packages = [*PACKAGES, "openvino-genai", "openvino-tokenizers"]
        settings = self.options.runtime_settings(placement)
        return Shipped(f"{__name__}.runtime:OpenVINOGenAI", packages, settings.options)

    def loading_code(self, folder: Path) -> str:
        hint = f'INFERENCE_PRECISION_HINT="{HINTS[self.options.dtype]}"'
        return f'import openvino_genai\n\nmodel = openvino_genai.LLMPipeline("{folder.name}", "CPU", {hint})'


PLUGIN = OpenVINOGenAIBackend
