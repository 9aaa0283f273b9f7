"""Runs CTranslate2's converter on the very weights of the reference."""

import tempfile
from pathlib import Path
from typing import Any

from ctranslate2.converters import TransformersConverter

from runner.backends.base import Export, describe_quantization
from runner.errors import Unsupported, short_message
from runner.models.generation_config import generation_settings, saved_config
from runner.models.load import load_model
from runner.models.pipeline_settings import decoder_start
from runner.models.source import ModelSpec
from runner.models.tokenizer import has_tokenizer, load_tokenizer

_FAMILIES = ("whisper", "t5", "mt5", "umt5", "bart", "mbart", "marian", "m2m_100", "pegasus")


def convert(spec: ModelSpec, compute_type: str, folder: Path) -> Export:
    skeleton = load_model(spec, skeleton=True)
    config = getattr(skeleton.module, "config", None)
    if config is None or config.model_type not in _FAMILIES or not config.is_encoder_decoder:
        raise Unsupported(f"backend=ctranslate2 runs these families: {', '.join(_FAMILIES)}. Use backend=openvino.")
    if skeleton.saved_quantization:
        raise Unsupported("The checkpoint is quantised for PyTorch. Name its original, and set backend.quantization.")
    if not has_tokenizer(spec):
        raise Unsupported("CTranslate2 needs the model's tokenizer. Save it beside the weights.")
    model = load_model(spec)
    module, encoder = model.module, model.module.get_encoder()
    module.generation_config = saved_config(model, spec, {})
    # The converter reads these from the config. transformers does not, and newer checkpoints lack them.
    module.config.normalize_before = hasattr(encoder, "layer_norm")
    module.config.normalize_embedding = hasattr(encoder, "layernorm_embedding")
    start = decoder_start(model, generation_settings(model, spec, {}))
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        module.config.save_pretrained(scratch)
        converter = _Converter(scratch, module, load_tokenizer(spec), start)
        try:
            converter.convert(str(folder), quantization=compute_type)
        except (KeyError, ValueError) as error:
            raise Unsupported(
                f"CTranslate2 cannot convert it ({short_message(error)}). Use backend=openvino."
            ) from error
    weights = [variable.dtype for name, variable in converter.variables() if name.endswith("/weight")]
    details = describe_quantization("int8", "dynamic", weights.count("int8"), len(weights))
    return Export("its converter", "int8" if details else "float32", {}, details)


class _Converter(TransformersConverter):
    def __init__(self, config_folder: str, module: Any, tokenizer: Any, start: int) -> None:
        super().__init__(config_folder)
        self._module, self._tokenizer, self._start = module, tokenizer, start

    def load_model(self, *arguments: Any, **named: Any) -> Any:
        return self._module

    def load_tokenizer(self, *arguments: Any, **named: Any) -> Any:
        return self._tokenizer

    def variables(self) -> list[tuple[str, Any]]:
        """Without those that only name another."""
        return [pair for pair in self._spec.variables().items() if not isinstance(pair[1], str)]

    def _load(self) -> Any:
        self._spec = super()._load()
        # It would guess the first token from the family. Marian's has an embedding of zeros, which it builds in.
        if self._module.config.model_type not in ("whisper", "marian"):
            self._spec.config.decoder_start_token = self._tokenizer.convert_ids_to_tokens(self._start)
        # It cannot load without these, though the generation config says which tokens end a text.
        for name in ("bos_token", "eos_token"):
            if hasattr(self._spec.config, name) and getattr(self._spec.config, name) is None:
                setattr(self._spec.config, name, self._tokenizer.unk_token)
        return self._spec
