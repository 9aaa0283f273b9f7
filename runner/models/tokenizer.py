"""A model's tokenizer, and how the pipeline must use it in order to make the tokens that the model's library makes."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import transformers

from runner.models import gguf_file
from runner.models.inputs import pads_on_the_left, text_positions
from runner.models.media import processor_folder
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.models.weights import TOKENIZER_FILES
from runner.pipeline.settings import TextSettings

# The tokens that two windows of a long text share, unless that is over a quarter of a window.
_OVERLAP = 128
# A prompt that must be cut leaves this much room for its answer, unless that is over half of the model's context.
_ROOM = 256
# transformers' way of saying that a tokenizer has no limit is a huge number.
_NO_LIMIT = 10**9
_WRITES_TEXT = ("fill-mask", "automatic-speech-recognition")
_CONTINUES_TEXT = ("text-generation", "image-to-text")


def has_tokenizer(spec: ModelSpec) -> bool:
    folders = filter(None, (spec.source.location, spec.base)) if spec.source.kind == "folder" else ()
    return spec.source.kind == "gguf" or any(
        Path(folder, name).exists() for folder in folders for name in TOKENIZER_FILES
    )


def load_tokenizer(spec: ModelSpec) -> Any:
    if spec.source.kind == "gguf":
        return gguf_file.read_tokenizer(spec)
    folder = processor_folder(spec, TOKENIZER_FILES, "tokenizer")
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=spec.trust_remote_code)


def save_tokenizer(tokenizer: Any, folder: Path, *, decodes: bool) -> TextSettings:
    """With the settings that belong to the tokenizer alone."""
    tokenizer.save_pretrained(folder)
    steps = ["__call__", "_encode_plus"]
    if decodes:
        steps += ["decode", "_decode"]
    base = transformers.PreTrainedTokenizerFast
    is_plain = all(getattr(type(tokenizer), step) is getattr(base, step) for step in steps)
    tidies = decodes and tokenizer.clean_up_tokenization_spaces
    return TextSettings(
        library="tokenizers" if tokenizer.is_fast and is_plain and not tidies else "transformers",
        split_special_tokens=bool(tokenizer.split_special_tokens),
        gives_token_types="token_type_ids" in tokenizer.model_input_names,
        cut_left=tokenizer.truncation_side == "left",
    )


def save_for_texts(
    model: Model, spec: ModelSpec, tokenizer: Any, folder: Path, *, generates: bool, new_tokens: int, has_chats: bool
) -> TextSettings:
    """Prompts that are timed leave room for `new_tokens`. With 0, they are cut only where no token would fit."""
    config, task = model.module.config, model.task
    continues = generates and not config.is_encoder_decoder
    width = spec.shapes.sequence_length if spec.examples and not spec.examples["own_lengths"] else None
    limit, room = width or text_positions(model), 0
    if limit and continues and not width:
        room = 0 if new_tokens else min(_ROOM, limit // 2)
        limit = max(limit - (new_tokens or 1), 1)
    if not model.generates and tokenizer.model_max_length < _NO_LIMIT:
        limit = min(limit or _NO_LIMIT, int(tokenizer.model_max_length))
    in_windows = task in ("token-classification", "question-answering") and tokenizer.is_fast
    # A decoder classifier finds each text's end by the config's pad id, which its tokenizer may lack.
    pad_ids = (getattr(config, "pad_token_id", None) if model.classifies else None, tokenizer.pad_token_id)
    return dataclasses.replace(
        save_tokenizer(tokenizer, folder, decodes=generates or task in _WRITES_TEXT),
        max_length=limit,
        room=room,
        overlap=min(_OVERLAP, (limit or 0) // 4) if in_windows else None,
        fixed_length=width,
        pad_id=next(token for token in (*pad_ids, tokenizer.eos_token_id, 0) if isinstance(token, int) and token >= 0),
        pad_left=continues or pads_on_the_left(model) or getattr(config, "summary_type", None) == "last",
        pair=_pair(task),
        chats=_chats(spec, has_chats or (generates and bool(tokenizer.chat_template))),
        start_token=tokenizer.bos_token if task in _CONTINUES_TEXT else None,
    )


def _pair(task: str) -> Literal["refused", "allowed", "needed"]:
    if task in ("question-answering", "text-ranking"):
        return "needed"
    return "refused" if task in ("sentence-similarity", "token-classification") else "allowed"


def _chats(spec: ModelSpec, takes_chats: bool) -> Literal["refused", "joined", "messages", "all"]:
    match spec.examples.get("chat_template", "auto") if spec.examples else "auto":
        case "true":
            return "all"
        case "false":
            return "joined"
    return "messages" if takes_chats else "refused"
