"""Seeded, valid inputs, derived from a model's signature and config."""

import dataclasses
import inspect
import math
from typing import Any

import numpy as np
import torch

from runner.errors import Unsupported, short_message
from runner.models.model import Inputs, Model
from runner.models.pretrained import NO_PAD_TOKEN
from runner.schema.groups import InputShapes

MAX_ELEMENTS = 2**30

# Sizes to export with. They all differ and exceed 1, or a tracer would tie them together or fix them.
EXPORT_SHAPES = InputShapes(batch_size=3, sequence_length=11, decoder_sequence_length=7, num_choices=5)


def make_inputs(model: Model, asked: InputShapes, seed: int, *, with_image: bool = True) -> Inputs:
    """Raises Unsupported for a shape beyond the model's limits. `with_image` is for a vision-language model."""
    if model.inputs is not None:
        return model.inputs
    builder = _InputBuilder(model, asked, seed)
    takes = builder.parameters
    main = model.module.main_input_name
    mains = {main} if isinstance(main, str) else set(main)
    # Some audio and vision models leave main_input_name at its default, and two-tower models name one tower.
    first = next(iter(takes))
    two_towers = model.task == "feature-extraction" and hasattr(builder.config, "vision_config")
    wanted = mains & set(takes) or {first}
    if two_towers:
        wanted |= {"input_ids", "pixel_values"} & set(takes)
    elif first in ("input_features", "input_values", "pixel_values"):
        wanted = {first}
    builders = {
        "input_ids": builder.text,
        "pixel_values": builder.image,
        "input_values": builder.spectrogram if hasattr(builder.config, "num_mel_bins") else builder.waveform,
        "input_features": builder.spectrogram,
    }
    for name in sorted(wanted):
        if name not in builders:
            raise Unsupported(f"No input can be made up for {name}. Give your own with model=FILE.py:FUNCTION.")
        builders[name](name)
    if with_image and model.task == "image-to-text" and reads_images_in_text(model):
        builder.image_in_text()
    if builder.config.is_encoder_decoder and "decoder_input_ids" in takes and not model.task.endswith("classification"):
        builder.decoder_text()
    inputs = builder.inputs
    inputs.arrays = {name: inputs.arrays[name] for name in takes if name in inputs.arrays}
    return inputs


def reads_images_in_text(model: Model) -> bool:
    """Whether it is a language model, such as LLaVA, whose prompt has tokens that stand for an image."""
    config = model.module.config
    return hasattr(config, "vision_config") and isinstance(getattr(config, "image_token_id", None), int)


def pads_on_the_left(model: Model) -> bool:
    """A decoder classifier without a pad token reads the last position of each row."""
    return getattr(model.module.config, "pad_token_id", None) == NO_PAD_TOKEN


def _text_config(config: Any) -> Any:
    return getattr(config, "text_config", None) or getattr(config, "encoder", None) or config


def text_positions(model: Model) -> int | None:
    """The most tokens that the model's text input can hold."""
    return _positions(model, _text_config(model.module.config))


def decoder_positions(model: Model) -> int | None:
    """The most tokens that the model's decoder can hold."""
    config = model.module.config
    config = getattr(config, "decoder", None) or getattr(config, "text_config", None) or config
    return getattr(config, "max_target_positions", None) or _positions(model, config)


def _positions(model: Model, config: Any) -> int | None:
    limit = getattr(config, "max_position_embeddings", None)
    if not isinstance(limit, int) or limit < 1:
        return None
    for name, module in model.module.named_modules():
        # RoBERTa-like models start counting after the padding index.
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            return limit - module.padding_idx - 1
    return limit


class _InputBuilder:
    def __init__(self, model: Model, asked: InputShapes, seed: int) -> None:
        self.model = model
        self.config = model.module.config
        self.parameters = inspect.signature(model.module.forward).parameters
        self.asked = dataclasses.asdict(asked)
        self.random = np.random.default_rng(seed)
        self.inputs = Inputs({}, {}, {"batch_size": asked.batch_size})

    def text(self, name: str) -> None:
        config = _text_config(self.config)
        axes = ["batch_size", self._size("sequence_length", 16, limit=text_positions(self.model))]
        if self.model.task == "multiple-choice":
            axes.insert(1, self._size("num_choices", 4))
        ids = self._tokens(name, axes, config)
        end = getattr(config, "eos_token_id", None)
        if self.config.is_encoder_decoder and isinstance(end, int):
            ids[..., -1] = end  # Their classifiers read the end-of-text position.
        if "attention_mask" in self.parameters:
            self._add("attention_mask", axes, np.ones_like(ids))
        if "token_type_ids" in self.parameters and getattr(config, "type_vocab_size", None):
            self._add("token_type_ids", axes, np.zeros_like(ids))
        if "position_ids" in self.parameters and pads_on_the_left(self.model):
            self._add("position_ids", axes, np.indices(ids.shape)[-1])
        if getattr(self.model.module, "takes_pooling_mask", False):
            self._add("pooling_mask", axes, np.ones_like(ids))

    def image_in_text(self) -> None:
        """One image before each text. Its vision tower tells how many tokens stand for it."""
        self.image("pixel_values")
        module, arrays, token = self.model.module, self.inputs.arrays, self.config.image_token_id
        try:
            with torch.no_grad():
                pixels = torch.tensor(arrays["pixel_values"][:1], device=module.device, dtype=module.dtype)
                features = getattr(module, "model", module).get_image_features(pixels, return_dict=True).pooler_output
            count = len(features[0])
        except Exception as error:
            raise Unsupported(
                f"No image can be made up for {type(module).__name__} ({short_message(error)}). Give some with inputs=."
            ) from error
        ids = np.where(arrays["input_ids"] == token, token - 1 if token else 1, arrays["input_ids"])
        arrays["input_ids"] = np.pad(ids, ((0, 0), (count, 0)), constant_values=token)
        for name in arrays.keys() & {"attention_mask", "token_type_ids"}:
            arrays[name] = np.pad(arrays[name], ((0, 0), (count, 0)), constant_values=1)

    def decoder_text(self) -> None:
        config = getattr(self.config, "decoder", None) or self.config
        limit = decoder_positions(self.model)
        length = self._size("decoder_sequence_length", self.asked["sequence_length"], limit=limit)
        self.inputs.shapes.setdefault("sequence_length", self.inputs.shapes[length])
        ids = self._tokens("decoder_input_ids", ["batch_size", length], config)
        start = getattr(self.config, "decoder_start_token_id", None)
        if isinstance(start, int) and start < config.vocab_size:
            ids[:, 0] = start

    def image(self, name: str) -> None:
        config = getattr(self.config, "vision_config", None) or getattr(self.config, "encoder", None) or self.config
        timm = getattr(config, "pretrained_cfg", None) or {}
        size = getattr(config, "image_size", None)
        if timm.get("input_size"):
            channels, height, width = timm["input_size"]
        else:
            channels = getattr(config, "num_channels", 3)
            height, width = size if isinstance(size, list | tuple) else (size or 224, size or 224)
        axes = [
            "batch_size",
            self._size("num_channels", channels, exact=True),
            self._size("height", height),
            self._size("width", width),
        ]
        # Models that state their size often compute with it in Python, which a trace would freeze.
        stated = size or timm.get("fixed_input_size")
        self._noise(name, axes, fixed=("num_channels", "height", "width") if stated else ("num_channels",))

    def waveform(self, name: str) -> None:
        axes = ["batch_size", self._size("audio_sequence_length", 16_000)]
        self._noise(name, axes)
        # Only these were trained with a mask. The others expect to hear the padding as silence.
        if getattr(self.config, "feat_extract_norm", None) == "layer" and "attention_mask" in self.parameters:
            self._add("attention_mask", axes, np.ones(self._shape(axes), np.int64))

    def spectrogram(self, name: str) -> None:
        config = self.config
        sizes = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim", "input_dim")
        stated = [getattr(config, key) for key in sizes if getattr(config, key, None)]
        bins = self._size("feature_size", stated[0] if stated else 80, exact=True)
        if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
            # Whisper's layout: bins first, and exactly two frames for each position.
            axes = [bins, self._size("nb_max_frames", 2 * config.max_source_positions, exact=True)]
            self._noise(name, ["batch_size", *axes], fixed=axes)
        else:
            fixed_frames = getattr(config, "max_length", None) if hasattr(config, "num_mel_bins") else None
            frames = self._size("nb_max_frames", fixed_frames or 100, exact=bool(fixed_frames))
            self._noise(name, ["batch_size", frames, bins], fixed=(frames, bins) if fixed_frames else (bins,))

    def _size(self, name: str, default: int, *, limit: int | None = None, exact: bool = False) -> str:
        size = self.asked[name] or default
        key = f"scenario.input_shapes.{name}"
        if limit is not None and size > limit:
            raise Unsupported(f"{key}={size} is beyond this model's limit of {limit} positions. Use at most {limit}.")
        if exact and size != default:
            raise Unsupported(f"{key}={size}, but this model takes exactly {default}. Leave it out.")
        self.inputs.shapes[name] = size
        return name

    def _shape(self, axes: list[str]) -> tuple[int, ...]:
        shape = tuple(self.inputs.shapes[axis] for axis in axes)
        if math.prod(shape) > MAX_ELEMENTS:
            raise Unsupported(f"An input of shape {shape} is beyond the limit of {MAX_ELEMENTS:,} values. Use less.")
        return shape

    def _tokens(self, name: str, axes: list[str], config: Any) -> np.ndarray:
        special = [getattr(config, f"{kind}_token_id", None) for kind in ("pad", "bos", "eos", "mask")]
        ordinary = np.setdiff1d(np.arange(config.vocab_size), [token for token in special if isinstance(token, int)])
        return self._add(name, axes, self.random.choice(ordinary, self._shape(axes)).astype(np.int64))

    def _noise(self, name: str, axes: list[str], fixed: Any = ()) -> None:
        self._add(name, axes, self.random.standard_normal(self._shape(axes), dtype=np.float32), fixed)

    def _add(self, name: str, axes: list[str], array: np.ndarray, fixed: Any = ()) -> np.ndarray:
        self.inputs.arrays[name] = array
        self.inputs.dynamic_axes[name] = {index: axis for index, axis in enumerate(axes) if axis not in fixed}
        return array
