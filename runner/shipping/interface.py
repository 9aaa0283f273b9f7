"""Saves a model's tokenizer or processor and its labels, and chooses how predict.py reads inputs and words answers."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from runner.codec import JsonObject, encode
from runner.errors import JobError
from runner.models.prompts import DECODER_START
from runner.models.source import GRAPHS, ModelSpec
from runner.processes.requests import Imports, Request, WorkerState
from runner.schema.examples import Decision
from runner.shipping.script import LABELS_FILE, Interface
from runner.worker.prepare import ModelFacts
from runner.worker.setup import model_imports

if TYPE_CHECKING:
    from runner.models.model import Model

_OF_TEXTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids", "pooling_mask"}
_BY_DECISION = {
    Decision.LABEL_SET: "label_set",
    Decision.ORDER: "one_score",
    Decision.NEIGHBOURS: "embedding",
    Decision.SPAN: "answer_span",
}


@dataclass(frozen=True)
class WriteInterface(Request[Interface]):
    spec: ModelSpec
    facts: ModelFacts
    folder: Path
    # 0 for a forward pass.
    new_tokens: int
    # For a backend that converts nothing.
    with_weights: bool

    @property
    def imports(self) -> Imports:
        return model_imports(self.spec)

    def run(self, worker: WorkerState) -> Interface:
        from runner.models.load import load_model

        spec, facts = self.spec, self.facts
        settings: JsonObject = {
            "inputs": [name for name in facts.inputs if name != DECODER_START or not self.new_tokens]
        }
        settings |= {"architecture": facts.architecture, "trust_remote_code": spec.trust_remote_code}
        if spec.source.kind in (*GRAPHS, "function"):
            return Interface("Arrays", "raw_outputs", [], settings)
        model = load_model(spec, skeleton=not self.with_weights)
        settings |= {"forward_kwargs": model.constants, "max_length": None}
        if self.with_weights:
            model.module.save_pretrained(self.folder)
            _make_readable(self.folder)
        if self.new_tokens:
            settings |= self._for_generating(model)
        if labels := model.grading(has_examples=True).labels:
            (self.folder / LABELS_FILE).write_text(encode(labels, indent=1) + "\n")
        try:
            reader, packages = self._save_reader(model, settings)
        except _NoPreprocessor:
            reader, packages = "Arrays", []
        packages += ["sentence-transformers"] * (self.with_weights and model.has_pooling)
        return Interface(reader, self._answer(model, reader, settings), packages, settings)

    def _for_generating(self, model: Model) -> JsonObject:
        from runner.models.media import speech_settings

        config, own = model.module.config, model.module.generation_config
        if self.spec.source.kind == "folder":
            own = speech_settings(model, self.spec)
        if not (self.folder / "config.json").exists():
            config.save_pretrained(self.folder)
        if (
            self.spec.source.kind == "folder"
            and (file := Path(self.spec.source.location, "generation_config.json")).exists()
        ):
            shutil.copyfile(file, self.folder / file.name)
        ends = [] if own.eos_token_id is None else np.ravel(own.eos_token_id).tolist()
        return {"max_new_tokens": self.new_tokens, "ends": ends}

    def _save_reader(self, model: Model, settings: JsonObject) -> tuple[str, list[str]]:
        import transformers

        from runner.models.texts import has_tokenizer, load_tokenizer

        takes = set(settings["inputs"])
        if takes <= _OF_TEXTS and model.task != "multiple-choice" and has_tokenizer(self.spec):
            return self._save_tokenizer(model, settings)
        if takes == {"pixel_values"} and not self.new_tokens:
            return "Images", self._save_image_processor(model, settings)
        if takes - {"attention_mask"} in ({"input_features"}, {"input_values"}):
            self._processor(transformers.AutoFeatureExtractor).save_pretrained(self.folder)
            settings["transcribes"] = model.task == "automatic-speech-recognition" and has_tokenizer(self.spec)
            if settings["transcribes"]:
                load_tokenizer(self.spec).save_pretrained(self.folder)
            return "Recordings", ["transformers", "soundfile", "scipy"]
        raise _NoPreprocessor

    def _save_tokenizer(self, model: Model, settings: JsonObject) -> tuple[str, list[str]]:
        from dataclasses import replace

        from runner.models.texts import Sentences, Texts
        from runner.schema.examples import ExampleCounts, ExampleOptions

        # Made-up inputs have one length, but a user's texts will not.
        given = self.spec.examples or ExampleOptions(path="", max_examples=None, own_lengths=True)
        kind = Sentences if model.has_pooling else Texts
        texts = kind(model, replace(self.spec, examples=given), ExampleCounts(), self.new_tokens)
        (tokenizer := texts.tokenizer).save_pretrained(self.folder)
        had_chats = (self.facts.examples or {}).get("chats")
        # A chat model that was not measured on plain prompts is asked as a chat.
        wraps = had_chats or (self.new_tokens and tokenizer.chat_template and not self.spec.examples)
        template = "true" if wraps else given.get("chat_template", "auto")
        settings |= texts.settings() | {"chat_template": template, "mask_id": tokenizer.mask_token_id}
        if tokenizer.is_fast and not (wraps or self.new_tokens):
            return "Texts", ["tokenizers"]
        return "Chats", ["transformers", "tokenizers", "jinja2", *["sentencepiece"] * (not tokenizer.is_fast)]

    def _save_image_processor(self, model: Model, settings: JsonObject) -> list[str]:
        import transformers

        settings["image_mode"] = "L" if self.facts.inputs["pixel_values"][1] == 1 else "RGB"
        if model.module.config.model_type == "timm_wrapper":
            model.module.config.save_pretrained(self.folder)
            settings["processor"] = "TimmWrapperImageProcessor"
            return ["transformers", "pillow", "timm", "torch", "torchvision"]
        (processor := self._processor(transformers.AutoImageProcessor)).save_pretrained(self.folder)
        # Its twin that is built on Pillow needs no PyTorch.
        name = type(processor).__name__.removesuffix("Pil")
        settings["processor"] = f"{name}Pil" if hasattr(transformers, f"{name}Pil") else name
        return ["transformers", "pillow", *([] if settings["processor"].endswith("Pil") else ["torch", "torchvision"])]

    def _processor(self, kind: Any) -> Any:
        from runner.models.media import load_processor

        try:
            return load_processor(kind, self.spec)
        except JobError as error:
            raise _NoPreprocessor from error

    def _answer(self, model: Model, reader: str, settings: JsonObject) -> str:
        grading = model.grading(has_examples=True)
        if self.new_tokens:
            return "generated_text"
        if grading.decision == Decision.TRANSCRIPT and settings.get("transcribes"):
            settings["blank_id"] = grading.blank
            return "heard_letters"
        if reader in ("Texts", "Chats") and model.task in ("token-classification", "fill-mask"):
            return "masked_words" if model.task == "fill-mask" else "token_labels"
        return _BY_DECISION.get(grading.decision, "top_label" if model.classifies else "raw_outputs")


class _NoPreprocessor(Exception):
    pass


def _make_readable(folder: Path) -> None:
    """safetensors writes files that only their owner can read. The folder has the modes that the user's umask gives."""
    for file in folder.rglob("*.safetensors"):
        file.chmod(folder.stat().st_mode & 0o666)
