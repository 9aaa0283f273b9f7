"""The generation config that was saved with a model, and what it asks of a runtime."""

import json
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from transformers import GenerationConfig

from runner.codec import JsonObject
from runner.models.inputs import decoder_positions
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.pipeline.settings import GenerationSettings, WhisperSettings

# These change no token, or are honoured on every runtime.
_ALWAYS_HONOURED = {
    *("max_length", "max_new_tokens", "stop_strings", "do_sample", "temperature", "top_k", "top_p"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"),
}
_BEAM_SETTINGS = {"length_penalty", "early_stopping", "renormalize_logits"}
_SAMPLING_SETTINGS = {"min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"}
# These say how transformers computes, or what it returns beside the tokens.
_IGNORED = (
    *("_", "transformers_version", "use_cache", "cache_", "output_", "return_dict", "compile_", "disable_compile"),
    *("low_memory", "prefill_", "continuous_", "assistant_", "is_assistant", "num_assistant_", "target_lookbehind"),
    *("prompt_lookup_", "max_matching_", "alignment_heads"),
)
# Whisper's own, by which it tries a window again or skips it.
_WHISPER_SETTINGS = {
    "compression_ratio_threshold",
    "logprob_threshold",
    "no_speech_threshold",
    "condition_on_prev_tokens",
}
_DETECTED = -1


def saved_config(model: Model, spec: ModelSpec, changes: JsonObject) -> Any:
    """From the folder, as `from_pretrained` reads it, since our timing loop replaces the module's own."""
    folder = Path(spec.base or spec.source.location)
    if spec.source.kind != "folder":
        config = GenerationConfig.from_model_config(model.module.config)
    elif (folder / "generation_config.json").exists():
        config = GenerationConfig.from_pretrained(folder)
    else:
        config = GenerationConfig.from_model_config(json.loads((folder / "config.json").read_bytes()))
    vars(config).update(changes)
    return config


def generation_settings(model: Model, spec: ModelSpec, changes: JsonObject) -> GenerationSettings:
    """`changes` are what the user has asked for beside the saved config."""
    saved, defaults = saved_config(model, spec, changes), GenerationConfig._get_default_generation_params()
    config = {
        name: value
        for name, value in saved.to_dict().items()
        if value not in (None, [], defaults.get(name)) and not name.startswith(_IGNORED)
    }
    # Any other name is the author's own, which `generate` does not read either.
    read = {*vars(GenerationConfig()), *_WHISPER_SETTINGS} - _ALWAYS_HONOURED
    needs = {name for name in read & config.keys() if config[name] is not False}
    if "num_beams" in needs and "stop_strings" in config:
        needs.add("stop_strings")
    whisper = _whisper(model, saved) if model.module.config.model_type == "whisper" else None
    return GenerationSettings(
        config,
        sorted(needs - _BEAM_SETTINGS - _SAMPLING_SETTINGS),
        sorted(needs & _SAMPLING_SETTINGS),
        decoder_positions(model),
        whisper,
    )


def whisper_start(model: Model, saved: Any, features: Any, detect: Callable[..., Any], *, timestamps: bool) -> Any:
    """The tokens for the language and the task that each row of `features` starts from."""
    module, config = model.module, GenerationConfig.from_dict(saved.to_dict() | {"return_timestamps": timestamps})
    stand_in = SimpleNamespace(device=torch.device("cpu"), detect_language=detect)
    return type(module)._retrieve_init_tokens(
        stand_in, features, len(features), config, module.config, features.shape[-1], {}
    )


def _whisper(model: Model, saved: Any) -> WhisperSettings:
    def start(*, timestamps: bool) -> list[int | None]:
        tokens = whisper_start(
            model, saved, torch.zeros(1, 1), lambda **_: torch.tensor([_DETECTED]), timestamps=timestamps
        )
        return [None if token == _DETECTED else token for token in tokens[0].tolist()]

    return WhisperSettings(
        start(timestamps=False), start(timestamps=True), 2 * model.module.config.max_source_positions
    )
