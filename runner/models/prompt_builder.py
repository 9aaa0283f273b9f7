"""Seeded prompts that leave a model room for its new tokens."""

import dataclasses

import numpy as np

from runner.errors import Unsupported
from runner.models.generation_config import saved_config
from runner.models.inputs import decoder_positions, make_inputs
from runner.models.model import Inputs, Model
from runner.models.prompts import pad
from runner.models.source import ModelSpec
from runner.pipeline.records import DECODER_START


def make_prompt(model: Model, spec: ModelSpec, new_tokens: int, multiple: int | None) -> Inputs:
    _must_generate(model)
    asked = spec.shapes.decoder_sequence_length
    inputs = make_inputs(model, dataclasses.replace(spec.shapes, decoder_sequence_length=asked or 1), spec.seed)
    # Without this token Whisper writes timestamps, whose rules some runtimes apply and others leave out.
    is_whisper = not asked and model.module.config.model_type == "whisper"
    if is_whisper and (plain := getattr(saved_config(model, spec, {}), "no_timestamps_token_id", None)):
        start = inputs.arrays[DECODER_START]
        inputs.arrays[DECODER_START] = np.hstack([start, np.full_like(start, plain)])
    return as_prompt(model, inputs, new_tokens, multiple)


def as_prompt(model: Model, inputs: Inputs, new_tokens: int, multiple: int | None) -> Inputs:
    _must_generate(model)
    has_image = "pixel_values" in inputs.arrays  # Its token types then mark the image.
    arrays = {name: array for name, array in inputs.arrays.items() if name != "token_type_ids" or has_image}
    shapes = dict(inputs.shapes)
    if "input_ids" in arrays:
        arrays.setdefault("attention_mask", np.ones_like(arrays["input_ids"]))
    else:
        shapes.pop("sequence_length", None)
    if model.module.config.is_encoder_decoder and DECODER_START not in arrays:
        start = model.module.generation_config.decoder_start_token_id or model.module.config.decoder_start_token_id
        arrays[DECODER_START] = np.full((len(next(iter(arrays.values()))), 1), start or 0, np.int64)
    if DECODER_START not in arrays and "input_ids" not in arrays:
        raise Unsupported(f"{type(model.module).__name__} takes no tokens to start from. Use scenario=inference.")
    length = pad(arrays, multiple)[DECODER_START if DECODER_START in arrays else "input_ids"].shape[1]
    if (limit := decoder_positions(model)) and length + new_tokens > limit:
        raise Unsupported(
            f"{length} tokens of prompt and {new_tokens} new ones are beyond this model's limit of {limit} positions. "
            "Lower scenario.new_tokens, or the prompt's length."
        )
    return Inputs(arrays, inputs.dynamic_axes, shapes, inputs.row_info)


def _must_generate(model: Model) -> None:
    if not model.generates:
        raise Unsupported(
            f"{type(model.module).__name__} does not generate. Use scenario=inference, or a `task` that does."
        )
