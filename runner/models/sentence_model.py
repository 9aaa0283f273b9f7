"""A sentence-transformers folder as one module: its encoder, then the library's own pooling and further layers."""

import shutil
from pathlib import Path
from typing import Any

import torch
from sentence_transformers.sentence_transformer.modules import Pooling
from sentence_transformers.util.misc import import_module_class

from runner.codec import JsonObject
from runner.errors import JobError, Unsupported, short_message
from runner.models.layout import SentenceLayout
from runner.models.model import OPTIONAL_OUTPUTS
from runner.models.tasks import EMBEDDING
from runner.models.weights import PREPROCESSOR_FILES, SENTENCE_FILES


class SentenceModel(torch.nn.Module):
    """It holds no tokenizer, as the other backends' timed processes hold none."""

    main_input_name = "input_ids"

    def __init__(self, encoder: Any, layout: SentenceLayout, constants: JsonObject, trust_remote_code: bool) -> None:
        super().__init__()
        self.encoder, self.layout, self.encoder_constants = encoder, layout, constants
        layers = [_load_layer(layout.folder, kind, path, trust_remote_code) for kind, path in layout.layers]
        self.layers = torch.nn.ModuleList(layers or [_default_pooling(encoder.config)]).to(encoder.dtype)
        excluding = [layer for layer in self.layers if not getattr(layer, "include_prompt", True)]
        # The library finds the prompt's tokens with Python code that no exporter can follow, so they become an input.
        self.takes_pooling_mask = bool(excluding) and any(layout.prompts.values())
        if self.takes_pooling_mask and "weightedmean" in excluding[0].pooling_mode:
            raise Unsupported("A weighted mean that leaves out the prompt cannot run here. Use model=FILE.py:FUNCTION.")
        self._scores, self._width = layout.scores, layout.truncate_dim

    @property
    def config(self) -> Any:
        return self.encoder.config

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
        pooling_mask: torch.Tensor | None = None,
    ) -> dict[str, Any]:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        encoded = self.encoder(input_ids=input_ids, attention_mask=attention_mask, **types, **self.encoder_constants)
        features = {
            "input_ids": input_ids,
            "attention_mask": attention_mask if pooling_mask is None else pooling_mask,
            "token_embeddings": encoded.last_hidden_state,
        }
        if self.config.output_hidden_states:
            features["all_layer_embeddings"] = encoded.hidden_states
        for layer in self.layers:
            features = layer(features)
        more = {name: encoded[name] for name in OPTIONAL_OUTPUTS if self.encoder_constants.get(f"output_{name}")}
        if self._scores:
            return {"logits": features["scores"], **more}
        return {EMBEDDING: features[EMBEDDING][:, : self._width] if self._width else features[EMBEDDING], **more}

    def set_attn_implementation(self, name: str) -> None:
        self.encoder.set_attn_implementation(name)

    def save_pretrained(self, folder: Path | str) -> None:
        layout = self.layout
        self.encoder.save_pretrained(Path(folder, layout.encoder_path))
        names = [f"{place}/{name}" for place in (".", layout.encoder_path or ".") for name in SENTENCE_FILES]
        names += [f"{layout.encoder_path or '.'}/{name}" for name in PREPROCESSOR_FILES]
        for name in names:
            if (layout.folder / name).exists():
                shutil.copyfile(layout.folder / name, Path(folder, name))
        for _, path in layout.layers:
            if path and (layout.folder / path).is_dir():
                shutil.copytree(layout.folder / path, Path(folder, path), copy_function=shutil.copyfile)


def _default_pooling(config: Any) -> torch.nn.Module:
    """The library's choice for a folder without modules.json."""
    architecture = config.architectures[0] if config.architectures else ""
    is_causal = architecture.endswith("ForCausalLM") and getattr(config, "is_causal", True)
    return Pooling(config.hidden_size, "lasttoken" if is_causal else "mean")


def _load_layer(folder: Path, kind: str, path: str, trust_remote_code: bool) -> torch.nn.Module:
    if not (trust_remote_code or kind.startswith("sentence_transformers.")):
        raise JobError(f"The model's {kind} is Python code of its own. If you trust it, add trust_remote_code=true.")
    try:
        layer = import_module_class(kind, str(folder), trust_remote_code=trust_remote_code, local_files_only=True)
        return layer.load(str(folder), subfolder=path, local_files_only=True, trust_remote_code=trust_remote_code)
    except Exception as error:
        raise JobError(
            f"The model's {path or kind} cannot be loaded ({short_message(error)}). Save the model again, or run its "
            "encoder alone with task=feature-extraction."
        ) from error
