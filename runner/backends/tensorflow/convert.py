"""Writes the reference's own weights for keras-hub to read, so that no process holds PyTorch and TensorFlow at once."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from runner.backends.base import Export
from runner.backends.tensorflow.families import ENCODERS, GENERATORS, HEAD_WEIGHTS_FILE, HEADS_FILE, HeadStep, Outputs
from runner.errors import Unsupported
from runner.models.model import Model

_ACTIVATIONS = {"Identity": "identity", "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}


def convert(model: Model, folder: Path) -> Export:
    weights: dict[str, torch.Tensor] = {}
    if model.has_pooling:
        whole = model.module
        # Raises Unsupported for an encoder that keras-hub lacks.
        _outputs(model := Model(whole.encoder, "feature-extraction", whole.encoder_constants))
        heads = [list(_sentence_steps(whole, weights))]
    else:
        heads = [[_step(model.module, name, weights) for name in steps] for steps in _outputs(model)]
    if unknown := sorted(set(model.constants) - {"use_cache"}):
        raise Unsupported(f"keras-hub's models take no forward_kwargs, such as {unknown[0]}. Drop them.")
    model.module.generation_config = None if not model.generates else type(model.module.generation_config)()
    model.module.save_pretrained(folder)
    # Whole: the saved config leaves out defaults and aliases, which keras-hub's converters do not know.
    config = model.module.config
    aliases = {name: getattr(config, name) for name in config.attribute_map}
    (folder / "config.json").write_text(json.dumps(json.loads(config.to_json_string(use_diff=False)) | aliases))
    save_file(weights, folder / HEAD_WEIGHTS_FILE)
    (folder / HEADS_FILE).write_text(json.dumps(heads))
    return Export("keras-hub", "float32", {})


def _outputs(model: Model) -> Outputs:
    """Empty for a model that generates, whose head keras-hub has."""
    name, family = type(model.module).__name__, getattr(getattr(model.module, "config", None), "model_type", None)
    if family in GENERATORS and model.generates and (family != "bart" or model.module.config.is_encoder_decoder):
        return []
    if family in ENCODERS and model.task in ENCODERS[family] and not name.endswith("WithTeacher"):
        return ENCODERS[family][model.task]
    if family in GENERATORS or family in ENCODERS:
        tasks = ", ".join(ENCODERS.get(family, ["text generation"]))
        raise Unsupported(f"TensorFlow does not run {name}. It runs {family} models for {tasks}.")
    raise Unsupported(
        f"TensorFlow does not run {name}{f' ({family})' if family else ''}. "
        f"It runs {', '.join(sorted([*GENERATORS, *ENCODERS]))}."
    )


def _sentence_steps(whole: Any, weights: dict[str, torch.Tensor]) -> Iterator[HeadStep]:
    if whole.takes_pooling_mask or whole.layout.scores or whole.config.model_type not in ENCODERS:
        raise Unsupported(
            "TensorFlow pools an encoder's tokens, with any prompt, into an embedding. Use another backend."
        )
    for number, layer in enumerate(whole.layers):
        kind = type(layer).__name__
        activation = _ACTIVATIONS.get(type(getattr(layer, "activation_function", None)).__name__)
        if kind == "Pooling":
            modes = layer.pooling_mode
            yield {"kind": "pool", "modes": [modes] if isinstance(modes, str) else list(modes)}
        elif kind == "Dense" and activation and not layer.use_residual:
            yield from (_step(whole, f"layers.{number}.linear", weights), HeadStep(kind=activation))
        elif kind in ("LayerNorm", "Normalize"):
            yield _step(whole, f"layers.{number}.norm" if kind == "LayerNorm" else "unit length", weights)
        elif kind != "Dropout":
            raise Unsupported(f"TensorFlow does not run this model's {kind} layer. Use another backend.")
    if width := whole.layout.truncate_dim:
        yield {"kind": "cut", "width": width}


def _step(module: torch.nn.Module, name: str, weights: dict[str, torch.Tensor]) -> HeadStep:
    layer = dict(module.named_modules()).get(name)
    if not isinstance(layer, torch.nn.Linear | torch.nn.LayerNorm):
        return {"kind": name}
    # Cloned, since a head may share its weights with the embedding.
    weights |= {f"{name}.{part}": tensor.detach().clone() for part, tensor in layer.named_parameters()}
    if isinstance(layer, torch.nn.Linear):
        return {"kind": "dense", "name": name}
    return {"kind": "norm", "name": name, "epsilon": layer.eps}
