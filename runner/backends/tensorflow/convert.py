"""Writes the reference's own weights for keras-hub to read, so that no process holds PyTorch and TensorFlow at once."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from runner.backends.base import Export
from runner.backends.tensorflow.families import ENCODERS, GENERATORS, HEAD_WEIGHTS_FILE, HEADS_FILE, HeadStep, Outputs
from runner.errors import Unsupported
from runner.models.model import Inputs, Model


def convert(model: Model, example: Inputs, folder: Path) -> Export:
    weights: dict[str, torch.Tensor] = {}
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


def _step(module: torch.nn.Module, name: str, weights: dict[str, torch.Tensor]) -> HeadStep:
    layer = dict(module.named_modules()).get(name)
    if not isinstance(layer, torch.nn.Linear | torch.nn.LayerNorm):
        return {"kind": name}
    # Cloned, since a head may share its weights with the embedding.
    weights |= {f"{name}.{part}": tensor.detach().clone() for part, tensor in layer.named_parameters()}
    if isinstance(layer, torch.nn.Linear):
        return {"kind": "dense", "name": name}
    return {"kind": "norm", "name": name, "epsilon": layer.eps}
