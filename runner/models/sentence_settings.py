"""sentence-transformers' own model around our weights. It knows the folder's prompts, limits and activation."""

import copy
import dataclasses
import string
from typing import Any, Literal
from unittest import mock

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.modules import Transformer

from runner.errors import Unsupported
from runner.models.media import processor_folder
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.models.weights import TOKENIZER_FILES
from runner.pipeline.settings import Prompt, TextSettings

_ACTIVATIONS: dict[type, Literal["identity", "sigmoid", "tanh"]] = {
    torch.nn.Identity: "identity",
    torch.nn.Sigmoid: "sigmoid",
    torch.nn.Tanh: "tanh",
}
# The library's name for each role.
_TASKS = {"query": "query", "passage": "document"}


def load_library_model(model: Model, spec: ModelSpec) -> Any:
    """It is given our encoder, or it would load the weights again."""
    encoder = model.module.encoder if model.has_pooling else model.module
    if not (model.has_pooling and model.module.layout.encoder_path):
        processor_folder(spec, TOKENIZER_FILES, "tokenizer")
    # The library moves some settings out of the config as it reads them.
    stored = copy.deepcopy(vars(encoder.config))
    transformers.logging.disable_progress_bar()
    with (
        mock.patch.object(Transformer, "_load_model", return_value=encoder),
        mock.patch.object(Transformer, "_load_config", return_value=(encoder.config, False)),
    ):
        kind = CrossEncoder if model.task == "text-ranking" else SentenceTransformer
        library_model = kind(
            spec.source.location,
            device=str(encoder.device),
            local_files_only=True,
            trust_remote_code=spec.trust_remote_code,
        )
    vars(encoder.config).update(stored)
    return library_model


def activation_of(model: Any) -> Literal["identity", "sigmoid", "tanh"]:
    if (found := _ACTIVATIONS.get(type(model.activation_fn))) is None:
        raise Unsupported(
            f"The model's activation_fn is {type(model.activation_fn).__name__}, and only Identity, Sigmoid and Tanh "
            "are honoured. Save it with one of those."
        )
    return found


def with_prompts(model: Any, settings: TextSettings) -> TextSettings:
    first = model[0]
    for name in ("processing_kwargs", "query_expansion"):
        if getattr(first, name):
            raise Unsupported(f"The model's {name} in sentence_bert_config.json is not honoured. Save it without.")
    roles = [""] if isinstance(model, CrossEncoder) else ["", *_TASKS]
    return dataclasses.replace(settings, prompts=[_prompt(model, role, settings.fixed_length) for role in roles])


def _prompt(model: Any, role: str, fixed_length: int | None) -> Prompt:
    first, task = model[0], _TASKS.get(role)
    text = model.prompts.get(task or model.default_prompt_name) or ""
    named = {"task": task} if task else {}
    limit = getattr(first, f"{task}_length") if task else None
    if limit and fixed_length:
        limit = min(limit, fixed_length)

    def read(*texts: str) -> Any:
        return first.preprocess([texts if isinstance(model, CrossEncoder) else texts[0]], prompt=text, **named)

    if "message" not in first.modality_config:
        return Prompt(role, text, unpooled=read("a", "b").get("prompt_length", 0), max_length=limit)
    # It wraps each text in the tokenizer's chat template. What two different texts share is that wrapping.
    vocabulary = first.tokenizer.get_vocab()
    known = [character for character in string.digits + string.ascii_lowercase if character in vocabulary]
    one, other = (read(probe, probe)["input_ids"][0].tolist() for probe in [*known, "0", "1"][:2])
    places = [place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]]
    spelt = [first.tokenizer.decode(tokens, clean_up_tokenization_spaces=False) for tokens in (one, other)]
    differing = [place for place, pair in enumerate(zip(*spelt, strict=False)) if pair[0] != pair[1]]
    if len(one) != len(other) or len(differing) != (2 if isinstance(model, CrossEncoder) else 1):
        raise Unsupported("The model's chat template does more than wrap a text. Save its tokenizer without one.")
    wrapped, start, end = spelt[0], differing[0], differing[-1]
    before, between, after = wrapped[:start], wrapped[start + 1 : end], wrapped[end + 1 :]
    return Prompt(role, before, between, after, uncut=len(one) - places[-1] - 1, max_length=limit)
