"""The user's images and audio, decoded and put through the model's own processor."""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers

from runner.errors import JobError, Unsupported
from runner.models.model import Model
from runner.models.prompts import DECODER_START
from runner.models.source import ModelSpec
from runner.schema.examples import Example, ExampleCounts

Arrays = dict[str, np.ndarray]


def open_image(example: Example, *, grey: bool = False) -> Any:
    from PIL import Image, ImageOps

    if example.image is None:
        raise JobError(f"{example.place}: it names no image. Fill that in, or remove the line.")
    try:
        with Image.open(example.image) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith(("I", "F")):  # Pillow would cut these off at 255, which makes most of them white.
                image = Image.fromarray(_eight_bits(np.asarray(image), image.mode))
            return image.convert("RGB").convert("L") if grey else image.convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise JobError(f"{example.image} cannot be read as an image ({error}). Remove it.") from error


def _eight_bits(values: np.ndarray, mode: str) -> np.ndarray:
    """Only 16 bits have a known white. For wider numbers, it is the least usual one that holds them all."""
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    usual = (65535,) if mode.startswith("I;16") else (1, 255, 65535) if mode == "F" else (255, 65535)
    white = next((white for white in usual if values.max() <= white), values.max())
    return np.round(values.clip(0) / white * 255).astype(np.uint8)


def processor_folder(spec: ModelSpec, names: tuple[str, ...], what: str) -> Path:
    """An adapter may have its own, or leave it to its base. Without its files, transformers would make one up."""
    for folder in filter(None, (spec.source.location, spec.base)):
        if any(Path(folder, name).exists() for name in names):
            return Path(folder)
    raise JobError(f"The model has no {what}, which `inputs` needs. Save it beside the weights.")


def load_processor(kind: Any, spec: ModelSpec) -> Any:
    folder = processor_folder(spec, ("preprocessor_config.json", "processor_config.json"), "preprocessor_config.json")
    return kind.from_pretrained(folder, trust_remote_code=spec.trust_remote_code)


class Images:
    def __init__(self, model: Model, spec: ModelSpec, like: Arrays) -> None:
        if spec.shapes.height or spec.shapes.width:
            raise Unsupported("The model's own preprocessor sizes the images of `inputs`. Drop height and width.")
        config, self._grey = model.module.config, like["pixel_values"].shape[1] == 1
        if config.model_type == "timm_wrapper":
            self._processor = transformers.TimmWrapperImageProcessor(config.pretrained_cfg)
        else:
            self._processor = load_processor(transformers.AutoImageProcessor, spec)

    def encode(self, examples: list[Example], counted: int) -> Arrays:
        images = [open_image(example, grey=self._grey) for example in examples]
        return {"pixel_values": self._processor(images, return_tensors="pt")["pixel_values"].float().numpy()}


class Recordings:
    def __init__(self, spec: ModelSpec, counts: ExampleCounts) -> None:
        if spec.shapes.audio_sequence_length or spec.shapes.nb_max_frames:
            raise Unsupported("The audio of `inputs` keeps its length. Drop audio_sequence_length and nb_max_frames.")
        self._extractor, self._counts = load_processor(transformers.AutoFeatureExtractor, spec), counts

    def encode(self, examples: list[Example], counted: int) -> Arrays:
        rate = self._extractor.sampling_rate
        waves = [_read_audio(example, rate) for example in examples]
        # Whisper hears a fixed number of samples, and pads to it by itself.
        if most := getattr(self._extractor, "n_samples", None):
            self._counts["truncated"] += sum(len(wave) > most for wave in waves[:counted])
            self._counts["seconds"] = most / rate
        padding = {} if most else {"padding": True, "return_attention_mask": True}
        encoded = self._extractor(waves, sampling_rate=rate, return_tensors="np", **padding)
        arrays = {name: own.astype(np.float32 if own.dtype.kind == "f" else np.int64) for name, own in encoded.items()}
        lengths = np.array([len(wave) for wave in waves])
        return arrays | {"heard_share": lengths / lengths.max()}


def _read_audio(example: Example, rate: int) -> np.ndarray:
    """In one channel, at `rate` samples a second."""
    import soundfile
    from scipy.signal import resample_poly

    if example.audio is None or not example.audio.is_file():
        raise JobError(f"{example.place}: its audio file {example.audio or ''} is missing. Check the path.")
    try:
        channels, own_rate = soundfile.read(example.audio, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise JobError(f"{example.audio} cannot be read as audio ({error}). Save it as WAV.") from error
    common = math.gcd(rate, own_rate)
    return resample_poly(channels.mean(1), rate // common, own_rate // common).astype(np.float32)


def speech_settings(model: Model, spec: ModelSpec) -> Any:
    """Read from the folder, since our generation loop replaces the module's own."""
    folder = Path(spec.base or spec.source.location)
    if (folder / "generation_config.json").exists():
        return transformers.GenerationConfig.from_pretrained(folder)
    return transformers.GenerationConfig.from_model_config(model.module.config)


def decoder_start(model: Model, settings: Any, features: np.ndarray) -> Arrays:
    """Whisper starts from tokens for the language, which it detects, and for the task. Empty for other models."""
    module = model.module
    if not hasattr(module, "detect_language") or not hasattr(settings, "no_timestamps_token_id"):
        return {}
    # A skeleton cannot listen. Its prompts are only measured, and any language gives them the same length.
    if module.device.type == "meta" and getattr(settings, "lang_to_id", None):
        settings = type(settings).from_dict(settings.to_dict() | {"language": next(iter(settings.lang_to_id))})
    settings.return_timestamps = False
    tensor, frames = torch.from_numpy(features), features.shape[-1]
    listener = SimpleNamespace(device=torch.device("cpu"), detect_language=module.detect_language)
    tokens = type(module)._retrieve_init_tokens(listener, tensor, len(tensor), settings, module.config, frames, {})
    return {DECODER_START: tokens.numpy().copy()}
