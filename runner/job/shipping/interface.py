"""Saves what stands before and after the runtime: the tokenizer or processor, their settings, and neutral inputs."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.job.shipping.neutral import write_arrays, write_neutral
from runner.job.worker.files import INPUTS, Batches
from runner.job.worker.prepare import ModelFacts
from runner.job.worker.setup import ModelRequest
from runner.machine.processes.requests import Request, WorkerState
from runner.models.source import GRAPHS
from runner.pipeline.records import DECODER_START
from runner.pipeline.settings import GenerationSettings, ReaderSettings, Settings

if TYPE_CHECKING:
    from runner.models.model import Model

_FOR_MEDIA = {
    "images": ["transformers", "pillow"],
    "texts with images": ["transformers", "pillow", "jinja2", "torch", "torchvision"],
    "recordings": ["transformers", "soundfile", "scipy"],
}


@dataclass(frozen=True)
class Interface:
    # Without those of the runtime, but for what a PyTorch model is built from.
    settings: Settings
    packages: list[str]


@dataclass(frozen=True)
class ReadGenerationConfig(ModelRequest[GenerationSettings]):
    def run(self, worker: WorkerState) -> GenerationSettings:
        from runner.models.generation_config import generation_settings
        from runner.models.load import load_model

        return generation_settings(load_model(self.spec, skeleton=True), self.spec, {})


@dataclass(frozen=True)
class WriteInterface(ModelRequest[Interface]):
    facts: ModelFacts
    # The folder to fill, and that of the job's inputs.
    folder: Path
    prepared: Path
    # What the job changes of the model's generation config. None for a forward pass.
    changes: JsonObject | None
    # For a graph that takes one number of tokens.
    fixed_length: int | None
    # For a backend that converts nothing.
    with_weights: bool

    def run(self, worker: WorkerState) -> Interface:
        from runner.models.load import load_model

        spec, made_up = self.spec, Batches(self.prepared / INPUTS)[0]
        if spec.source.kind in (*GRAPHS, "function"):
            write_arrays(self.folder, made_up)
            return Interface(Settings(ReaderSettings(inputs=list(self.facts.inputs))), [])
        model = load_model(spec, skeleton=not self.with_weights)
        if self.with_weights:
            model.module.save_pretrained(self.folder)
            _make_readable(self.folder)
        settings = self._described(model)
        if settings.reader.kind != "arrays":
            write_neutral(self.folder, settings)
        else:
            from runner.models.inputs import make_inputs

            # The prepared inputs may be the user's own, and those are never shipped.
            made_up = make_inputs(model, spec.shapes, spec.seed).arrays if spec.examples else made_up
            write_arrays(self.folder, {name: made_up[name] for name in self.facts.inputs})
        runtime = dataclasses.replace(
            settings.runtime,
            architecture=self.facts.architecture,
            forward_kwargs=model.constants,
            trust_remote_code=spec.trust_remote_code,
        )
        return Interface(dataclasses.replace(settings, runtime=runtime), self._packages(model, settings.reader))

    def _described(self, model: Model) -> Settings:
        from runner.models.media import NoPreprocessor, refuse_language_model
        from runner.models.pipeline_settings import Use, describe, reader_kind

        spec, inputs, generates = self.spec, list(self.facts.inputs), self.changes is not None
        counts = self.facts.examples or {}
        # One forward pass of an encoder-decoder is no answer to a text.
        kind = "arrays" if DECODER_START in inputs and not generates else reader_kind(model, inputs)
        grey = kind == "images" and self.facts.inputs["pixel_values"][1] == 1
        use = Use(kind, inputs, generates, changes=self.changes or {}, has_chats="chats" in counts, grey=grey)
        if self.fixed_length:
            examples = {**(spec.examples or {"path": "", "max_examples": None}), "own_lengths": False}
            shapes = dataclasses.replace(spec.shapes, sequence_length=self.fixed_length)
            spec = dataclasses.replace(spec, shapes=shapes, examples=examples)  # type: ignore[arg-type]
        elif generates and spec.examples:  # A prompt was given one length only in order to be timed.
            spec = dataclasses.replace(spec, examples={**spec.examples, "own_lengths": True})
        try:
            settings = describe(model, spec, use, self.folder)
        except NoPreprocessor:
            settings = describe(model, spec, dataclasses.replace(use, kind="arrays"), self.folder)
        if settings.decoder.kind == "letters":
            refuse_language_model(spec)
        if generates and not (self.folder / "config.json").exists():
            model.module.config.save_pretrained(self.folder)
        text = settings.reader.text
        # A chat model that was not measured on plain prompts is asked as a chat.
        if text and text.chats == "messages" and counts.get("chats", 0) == counts.get("count", 0):
            reader = dataclasses.replace(settings.reader, text=dataclasses.replace(text, chats="all"))
            return dataclasses.replace(settings, reader=reader)
        return settings

    def _packages(self, model: Model, reader: ReaderSettings) -> list[str]:
        packages = list(_FOR_MEDIA.get(reader.kind, ()))
        if reader.kind == "images" and not reader.image_processor.endswith("Pil"):
            packages += ["torch", "torchvision"]
        if model.module.config.model_type == "timm_wrapper":
            packages.append("timm")
        if self.with_weights and model.has_pooling:
            packages.append("sentence-transformers")
        if text := reader.text:
            packages.append("tokenizers")
            if text.library == "transformers" or text.chats in ("messages", "all"):
                packages += ["transformers", "jinja2"]
            if text.library == "transformers" and not (self.folder / "tokenizer.json").exists():
                packages += ["sentencepiece", "protobuf"]
        return packages


@dataclass(frozen=True)
class CheckHonoured(Request[None]):
    """Raises Unsupported if a runtime cannot generate as the model's config asks."""

    # As in `Shipped`.
    runtime: str
    settings: GenerationSettings

    def run(self, worker: WorkerState) -> None:
        import pkgutil

        from runner.pipeline.generation import refuse_unhonoured
        from runner.pipeline.records import ModelError

        try:
            refuse_unhonoured(self.settings, pkgutil.resolve_name(self.runtime).honours)
        except ModelError as error:
            raise Unsupported(f"{error} Use another backend, or save the model without it.") from error


def _make_readable(folder: Path) -> None:
    """safetensors writes files that only their owner can read. config.json has the mode that the user's umask gives."""
    usual = next(folder.rglob("config.json")).stat().st_mode & 0o666
    for file in folder.rglob("*.safetensors"):
        file.chmod(usual)
