"""Builds the keras-hub model of an export, with its weights and heads."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import load_file

from runner.backends.tensorflow.families import GENERATORS, HEAD_WEIGHTS_FILE, HEADS_FILE, HeadStep
from runner.backends.tensorflow.libraries import keras, keras_hub, tf
from runner.backends.tensorflow.porting import T5, Opt
from runner.codec import JsonObject
from runner.errors import Unsupported

Step = Callable[[Any], Any]

_TANH_GELU = functools.partial(keras.activations.gelu, approximate=True)
_ACTIVATIONS: dict[str, Step] = {
    "gelu": keras.activations.gelu,
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), _TANH_GELU),
    "relu": tf.nn.relu,
}
_OPERATIONS: dict[str, Step] = {
    **_ACTIVATIONS,
    "tanh": tf.tanh,
    "identity": tf.identity,
    "unit length": lambda x: tf.math.l2_normalize(x, -1),
    "first": lambda x: x[:, 0],
    "mean": lambda x: tf.reduce_mean(x, 1),
    "first and mean": lambda x: tf.concat([x[:, 0], tf.reduce_mean(x[:, 1:], 1)], 1),
    "starts": lambda x: x[..., 0],
    "ends": lambda x: x[..., 1],
}
# keras-hub's name of each input, and transformers'.
_INPUTS = {
    "token_ids": "input_ids",
    "encoder_token_ids": "input_ids",
    "decoder_token_ids": "decoder_input_ids",
    "padding_mask": "attention_mask",
    "encoder_padding_mask": "attention_mask",
    "segment_ids": "token_type_ids",
    "images": "pixel_values",
}


class Network:
    def __init__(self, folder: Path) -> None:
        self.config: JsonObject = json.loads((folder / "config.json").read_bytes())
        self.backbone = _backbone(folder, self.config)
        self.task = None
        if family := GENERATORS.get(self.config["model_type"]):
            self.task = getattr(keras_hub.models, family)(backbone=self.backbone, preprocessor=None)
        weights = load_file(folder / HEAD_WEIGHTS_FILE)
        heads = json.loads((folder / HEADS_FILE).read_bytes())
        self._pooling = [mode for steps in heads for step in steps for mode in step.get("modes", ())]
        self._heads = [[self._step(step, weights) for step in steps if step["kind"] != "pool"] for steps in heads]

    def feeds(self, inputs: dict[str, np.ndarray]) -> Any:
        """transformers' inputs in keras-hub's form."""

        def feed(name: str) -> Any:
            if name == "images":
                images = inputs["pixel_values"].transpose(0, 2, 3, 1)
                if images.shape[1:] != tuple(self.backbone.image_shape):
                    height, width = self.backbone.image_shape[:2]
                    raise Unsupported(f"keras-hub builds this model for images of {height} × {width}. Use that size.")
                return tf.cast(images, self.backbone.compute_dtype)
            if _INPUTS.get(name) in inputs:
                return tf.constant(inputs[_INPUTS[name]], tf.int32)
            if name == "position_ids":
                return tf.constant(np.indices(inputs["input_ids"].shape)[1], tf.int32)
            like = inputs["decoder_input_ids" if name.startswith("decoder") else "input_ids"]
            return tf.fill(like.shape, int(name.endswith("mask")))

        ports = self.backbone.input
        return {name: feed(name) for name in ports} if isinstance(ports, dict) else feed("images")

    def outputs(self, feeds: Any) -> list[Any]:
        if self.task:
            return [self.task(feeds)]
        hidden = self.backbone(feeds)
        hidden = hidden["sequence_output"] if isinstance(hidden, dict) else hidden
        if self._pooling:
            mask = feeds.get("padding_mask", tf.ones(tf.shape(hidden)[:2]))
            hidden = tf.concat([_pooled(hidden, tf.cast(mask, hidden.dtype), mode) for mode in self._pooling], -1)
        return [functools.reduce(lambda value, step: step(value), steps, hidden) for steps in self._heads]

    def _step(self, step: HeadStep, weights: dict[str, np.ndarray]) -> Step:
        if step["kind"] == "activation":
            return _activation(self.config)
        if step["kind"] == "cut":
            return lambda x: x[:, : step["width"]]
        if "name" not in step:
            return _OPERATIONS[step["kind"]]
        weight, bias = (weights.get(f"{step['name']}.{part}") for part in ("weight", "bias"))
        assert weight is not None
        if step["kind"] == "dense":
            layer = keras.layers.Dense(len(weight), use_bias=bias is not None)
        else:
            layer = keras.layers.LayerNormalization(epsilon=step["epsilon"])
        by_token = step["kind"] == "norm" and not self._pooling
        layer.build((None, None, weight.shape[-1]) if by_token else (None, weight.shape[-1]))
        layer.set_weights([weight.T] if bias is None else [weight.T, bias])
        return layer


def _pooled(tokens: Any, mask: Any, mode: str) -> Any:
    """One vector for each text, by the name of sentence-transformers' mode. Texts are padded on the right."""
    if mode == "cls":
        return tokens[:, 0]
    if mode == "lasttoken":
        return tf.gather(tokens, tf.reduce_sum(tf.cast(mask, tf.int32), 1) - 1, batch_dims=1)
    if mode == "max":
        return tf.reduce_max(tf.where(mask[..., None] > 0, tokens, tokens.dtype.min), 1)
    weights = (tf.cumsum(mask, 1) * mask if mode == "weightedmean" else mask)[..., None]
    total = tf.reduce_sum(weights, 1)
    return tf.reduce_sum(tokens * weights, 1) / (tf.sqrt(total) if mode == "mean_sqrt_len_tokens" else total)


def _backbone(folder: Path, config: JsonObject) -> Any:
    from keras_hub.src.utils.transformers.preset_loader import TransformersPresetLoader

    converter: Any = {"opt": Opt, "t5": T5}.get(config["model_type"])
    converter = converter or TransformersPresetLoader(folder, config).converter
    # The converters read the scaling of rotary positions by its name in transformers 4.
    if (config.get("rope_parameters") or {}).get("rope_type", "default") != "default":
        config["rope_scaling"] = config["rope_parameters"]
    settings = converter.convert_backbone_config(config)
    if config["model_type"] == "gpt2" and config["n_inner"]:
        settings["intermediate_dim"] = config["n_inner"]
    backbone = converter.backbone_cls(**settings)
    weights = _Weights(folder)
    converter.convert_weights(backbone, weights, config)
    if config["model_type"] in ("roberta", "xlm-roberta"):
        # Positions start after the padding token, which keras-hub takes to be 1. Each gets the one token type, too.
        positions = backbone.embeddings.position_embedding.position_embeddings
        table = weights.get_tensor("embeddings.position_embeddings.weight")
        table = np.roll(table, -(config["pad_token_id"] + 1), axis=0)[: positions.shape[0]]
        positions.assign(table + weights.get_tensor("embeddings.token_type_embeddings.weight")[0])
    # keras-hub fixes some settings at its own presets' values. Its BERT has another GELU, which shifts logits by 0.03.
    epsilon = _setting(config, "layer_norm_eps", "layer_norm_epsilon", "rms_norm_eps")
    for layer in backbone._flatten_layers():
        if epsilon and hasattr(layer, "epsilon"):
            layer.epsilon = epsilon
        if isinstance(layer, keras.layers.Dense) and getattr(layer.activation, "__name__", "").startswith("gelu"):
            layer.activation = _activation(config)
    return backbone


def _setting(config: JsonObject, *names: str) -> Any:
    return next((config[name] for name in names if config.get(name)), None)


def _activation(config: JsonObject) -> Step:
    name = _setting(config, "hidden_act", "hidden_activation", "activation", "activation_function", "dense_act_fn")
    if (name or "gelu") not in _ACTIVATIONS:
        raise Unsupported(f"keras-hub's {config['model_type']} has no {name} activation. Use another backend.")
    return _ACTIVATIONS[name or "gelu"]


class _Exact(np.ndarray):
    """Ignores `astype`. Mistral's converter rounds to float16, so its weights would differ from the reference's."""

    def astype(self, *ignored: Any, **more: Any) -> Any:
        return self


class _Weights:
    """The loader that keras-hub's converters read from. Keys match with or without a prefix such as `bert.`."""

    def __init__(self, folder: Path) -> None:
        files: list[Any] = [safetensors.safe_open(path, "np") for path in folder.glob("model*.safetensors")]
        self._stored = {key: (file, key) for file in files for key in file.keys()}  # noqa: SIM118
        self._stored = {key.partition(".")[2]: found for key, found in self._stored.items()} | self._stored

    def has(self, key: str) -> bool:
        return self._find(key) is not None

    def get_tensor(self, hf_weight_key: str) -> np.ndarray:
        found = self._find(hf_weight_key)
        if found is None:
            raise Unsupported(f"keras-hub's model needs the weight {hf_weight_key}, which this one lacks.")
        file, key = found
        return file.get_tensor(key)

    def port_weight(self, keras_variable: Any, hf_weight_key: str, hook_fn: Any = None) -> None:
        if "pooler" not in hf_weight_key:  # The heads have their own, where they need one.
            tensor = self.get_tensor(hf_weight_key)
            if hook_fn:
                tensor = np.asarray(hook_fn(tensor.view(_Exact), list(keras_variable.shape)))
            keras_variable.assign(tensor)

    def _find(self, key: str) -> Any:
        # Older checkpoints call a LayerNorm's weights gamma and beta, and so do some converters.
        newer = key.replace(".gamma", ".weight").replace(".beta", ".bias")
        spellings = (key, newer, newer.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"))
        keys = (part for key in spellings for part in (key, key.partition(".")[2]))
        return next((self._stored[key] for key in keys if key in self._stored), None)
