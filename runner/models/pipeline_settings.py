"""Saves a model's tokenizer or processor, and finds the settings that make the pipeline answer as its library."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import transformers

from runner.codec import JsonObject
from runner.models import media
from runner.models.generation_config import generation_settings
from runner.models.inputs import reads_images_in_text
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.models.tokenizer import has_tokenizer, load_tokenizer, save_for_texts, save_tokenizer
from runner.pipeline.records import DECODER_START
from runner.pipeline.settings import DecoderSettings, GenerationSettings, ReaderKind, ReaderSettings, Settings

_TEXT_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids", "pooling_mask"}


@dataclass(frozen=True)
class Use:
    """What a pipeline is for."""

    kind: ReaderKind
    # The names of the model's inputs.
    inputs: list[str]
    generates: bool = False
    # For prompts that are timed, and what the user has changed of the generation config.
    new_tokens: int = 0
    changes: JsonObject = field(default_factory=dict)
    has_chats: bool = False
    grey: bool = False


def reader_kind(model: Model, inputs: Collection[str]) -> ReaderKind:
    takes = set(inputs) - {DECODER_START}
    if model.inputs is not None or model.task == "multiple-choice":
        return "arrays"
    if takes <= _TEXT_INPUTS:
        return "texts"
    if takes == {"pixel_values"}:
        return "images"
    if "pixel_values" in takes and reads_images_in_text(model):
        return "texts with images"
    return "recordings" if takes - {"attention_mask"} in ({"input_features"}, {"input_values"}) else "arrays"


def describe(model: Model, spec: ModelSpec, use: Use, folder: Path) -> Settings:
    """Raises NoPreprocessor, or Unsupported for a saved setting that the pipeline does not honour."""
    generation = generation_settings(model, spec, use.changes) if use.generates else None
    reader = ReaderSettings(use.kind, use.inputs, use.generates, trust_remote_code=spec.trust_remote_code)
    decoder = DecoderSettings() if use.generates else model.grading(has_examples=use.kind != "arrays").decoder
    if DECODER_START in use.inputs and (use.generates or use.kind != "arrays"):
        reader = dataclasses.replace(reader, decoder_start=[decoder_start(model, generation)])
    if use.kind in ("texts", "texts with images"):
        reader, decoder = _for_texts(model, spec, use, folder, reader, decoder)
    elif use.kind == "images":
        reader = dataclasses.replace(
            reader, image_processor=media.save_image_processor(model, spec, folder), grey=use.grey
        )
    elif use.kind == "recordings":
        audio = media.save_feature_extractor(model, spec, folder, generates=use.generates)
        reader = dataclasses.replace(reader, audio=audio)
    writes_text = use.generates or decoder.kind == "letters"
    if use.kind in ("images", "recordings") and writes_text and (has_tokenizer(spec) or not use.generates):
        reader = dataclasses.replace(reader, text=save_tokenizer(load_tokenizer(spec), folder, decodes=True))
    has_offsets = reader.text is not None and reader.text.overlap is not None
    if decoder.kind in ("entities", "span") and not has_offsets:
        decoder = dataclasses.replace(decoder, kind="outputs")
    return Settings(reader, decoder, generation)


def _for_texts(
    model: Model, spec: ModelSpec, use: Use, folder: Path, reader: ReaderSettings, decoder: DecoderSettings
) -> tuple[ReaderSettings, DecoderSettings]:
    library_model = None
    if model.task in ("sentence-similarity", "text-ranking"):
        from runner.models import sentence_settings

        library_model = sentence_settings.load_library_model(model, spec)
        tokenizer = library_model.tokenizer
    elif use.kind == "texts":
        tokenizer = load_tokenizer(spec)
    else:
        processor = media.load_processor(transformers.AutoProcessor, spec)
        processor.save_pretrained(folder)
        tokenizer = processor.tokenizer
    text = save_for_texts(
        model, spec, tokenizer, folder, generates=use.generates, new_tokens=use.new_tokens, has_chats=use.has_chats
    )
    if library_model is not None:
        text = sentence_settings.with_prompts(library_model, text)
        if model.task == "text-ranking":
            decoder = dataclasses.replace(decoder, activation=sentence_settings.activation_of(library_model))
    if model.task == "fill-mask":
        decoder = DecoderSettings("masks", mask_id=tokenizer.mask_token_id)
    return dataclasses.replace(reader, text=text), decoder


def decoder_start(model: Model, generation: GenerationSettings | None) -> int:
    saved = generation.config if generation else {}
    found = (
        saved.get("decoder_start_token_id"),
        getattr(model.module.config, "decoder_start_token_id", None),
        saved.get("bos_token_id"),
    )
    return next((token for token in found if isinstance(token, int)), 0)
