"""A model's image processor or feature extractor, and how the pipeline must use it."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from runner.errors import JobError, Unsupported
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.pipeline.settings import AudioSettings

# A CTC model hears a longer recording in windows of this length.
WINDOW_S = 30
# The two kinds of image processor round a resized pixel differently. They are alike within this share of the range.
_ROUNDING = 2.5 / 255
# A filter bank has a frame of 25 ms every 10 ms.
_FRAME_S, _HOP_S = 0.025, 0.01


class NoPreprocessor(JobError):
    pass


def processor_folder(spec: ModelSpec, names: tuple[str, ...], what: str) -> Path:
    """An adapter may have its own, or leave it to its base. Without its files, transformers would make one up."""
    for folder in filter(None, (spec.source.location, spec.base)):
        if any(Path(folder, name).exists() for name in names):
            return Path(folder)
    raise NoPreprocessor(f"The model has no {what}, which `inputs` needs. Save it beside the weights.")


def load_processor(kind: Any, spec: ModelSpec) -> Any:
    folder = processor_folder(spec, ("preprocessor_config.json", "processor_config.json"), "preprocessor_config.json")
    return kind.from_pretrained(folder, trust_remote_code=spec.trust_remote_code)


def load_image_processor(model: Model, spec: ModelSpec) -> Any:
    if (config := model.module.config).model_type == "timm_wrapper":
        return transformers.TimmWrapperImageProcessor(config.pretrained_cfg)
    return load_processor(transformers.AutoImageProcessor, spec)


def save_image_processor(model: Model, spec: ModelSpec, folder: Path) -> str:
    """Returns the class that loads it. Its Pillow version needs no PyTorch, and serves if it gives the same pixels."""
    processor = load_image_processor(model, spec)
    name = type(processor).__name__
    if model.module.config.model_type == "timm_wrapper":
        model.module.config.save_pretrained(folder)
        return name
    processor.save_pretrained(folder)
    if not hasattr(transformers, name):
        return "AutoImageProcessor"
    with contextlib.suppress(AttributeError, ValueError):
        pillow_processor = getattr(transformers, f"{name}Pil").from_pretrained(folder)
        images = [neutral_image()]
        expected = np.stack(processor(images)["pixel_values"])
        found = np.stack(pillow_processor(images)["pixel_values"])
        if found.shape == expected.shape and np.abs(found - expected).max() <= _ROUNDING * np.ptp(expected):
            return type(pillow_processor).__name__
    return name


def neutral_image() -> Any:
    from PIL import Image

    sizes = (320, 240)
    bands = (Image.effect_mandelbrot(sizes, (-2, -1, 1, 1), 30), Image.linear_gradient("L"), Image.radial_gradient("L"))
    return Image.merge("RGB", [band.resize(sizes) for band in bands])


def save_feature_extractor(model: Model, spec: ModelSpec, folder: Path, *, generates: bool) -> AudioSettings:
    extractor, config = load_processor(transformers.AutoFeatureExtractor, spec), model.module.config
    extractor.save_pretrained(folder)
    rate = extractor.sampling_rate
    if most := getattr(extractor, "n_samples", None):
        return AudioSettings(most, "whole" if generates and config.model_type == "whisper" else "cut")
    if config.model_type == "audio-spectrogram-transformer":
        return AudioSettings(round((extractor.max_length * _HOP_S + _FRAME_S) * rate) - 1)
    has_plain_frames = hasattr(config, "conv_kernel") and not getattr(config, "add_adapter", False)
    convolutions = list(zip(config.conv_kernel, config.conv_stride, strict=True)) if has_plain_frames else []
    if model.task == "automatic-speech-recognition" and not model.generates:
        return AudioSettings(WINDOW_S * rate, "windows", convolutions)
    return AudioSettings(convolutions=convolutions)


def refuse_language_model(spec: ModelSpec) -> None:
    """transformers' pipeline searches a CTC model's letters with the language model that its processor names."""
    if any(b"WithLM" in file.read_bytes() for file in Path(spec.source.location).glob("*processor_config.json")):
        raise Unsupported(
            "Its processor_class is Wav2Vec2ProcessorWithLM, and predict.py cannot search with a language model. "
            "Save the model with a plain Wav2Vec2Processor."
        )
