"""A model that generates, as ONNX: one graph for every step of the decoder and, where it has one, an encoder.

The cache is flat tensors: `past.N.key` goes in, empty at first, and `present.N.key` comes out. The encoder also
computes the cache of the cross-attention, `cross.N.key`.
"""

import dataclasses
import functools
import inspect
import itertools
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from transformers import DynamicCache, EncoderDecoderCache
from transformers.integrations import sdpa_attention
from transformers.modeling_outputs import BaseModelOutput

from runner.backends.base import Export
from runner.backends.onnxruntime import ENCODER_FILE, FILE, OnnxRuntimeOptions
from runner.backends.onnxruntime.convert import write_graph
from runner.errors import Unsupported
from runner.models.generate_loop import Tensors
from runner.models.model import Inputs, Model

# Example sizes: rows, cached tokens, new tokens. The exporter ties equal sizes together, so all differ.
_ROWS, _PAST, _NEW = 3, 5, 2
_HIDDEN = "encoder_hidden_states"
# The first opset with an Attention operator. Without it, each step copies the whole cache in order to transpose it.
OPSET = 23


def convert_generator(model: Model, example: Inputs, folder: Path, options: OnnxRuntimeOptions) -> Export:
    use_cache = options.use_cache
    write = functools.partial(write_graph, opset=options.opset or OPSET, optimize=options.exporter_optimizes)
    module = model.module
    if getattr(module.config, "_experts_implementation", None) == "grouped_mm":
        module.set_experts_implementation("batched_mm")  # ONNX has no grouped product.
    decoder, tensors, axes, shapes = _Decoder(module, use_cache), {}, {}, {}
    if module.config.is_encoder_decoder:
        source = {
            name: tensor[:1].repeat_interleave(_ROWS, 0)
            for name, tensor in example.tensors().items()
            if not name.startswith("decoder_") and name != "token_type_ids"
        }
        encoder = _Encoder(decoder, list(source))
        with torch.no_grad():
            tensors = encoder.named(*source.values())
        free = {
            name: (0, 1) if name in ("input_ids", "attention_mask") else example.dynamic_axes[name] or (0,)
            for name in source
        }
        shapes = write(encoder, source, free, folder / ENCODER_FILE, list(tensors)).input_shapes
        if "attention_mask" in source and "input_ids" in source:
            tensors["encoder_attention_mask"] = source["attention_mask"]
        axes = {name: (0, 2 if name.startswith("cross") else 1) for name in tensors}
    past = decoder.example_cache(tensors) if use_cache else {}
    tensors = {**_tokens(_PAST if use_cache else 0, _NEW), **tensors, **past}
    axes = dict.fromkeys(tensors, (0, 1)) | axes | dict.fromkeys(past, (0, 2))
    decoder.names = list(tensors)
    outputs = ["logits", *(name.replace("past", "present") for name in past)]
    # The Attention operator shares keys between heads itself. transformers would first copy the cache for each head.
    shares = (options.opset or OPSET) >= OPSET
    with mock.patch.object(sdpa_attention, "use_gqa_in_sdpa", lambda *given: shares):
        written = write(decoder, tensors, axes, folder / FILE, outputs)
    if None not in written.input_shapes["input_ids"][1:] or written.input_shapes["input_ids"][0]:
        raise Unsupported(
            f"The exporter fixed the shapes of {type(module).__name__}, so it cannot generate. Use another backend."
        )
    if use_cache and any(getattr(layer, "is_sliding", False) for layer in DynamicCache(config=module.config).layers):
        message = "Its cache keeps every token, where PyTorch drops those behind the sliding window."
        written.cautions.append((message, "Allow for that in generations that outgrow the window."))
    return dataclasses.replace(written, input_shapes=shapes)


def _tokens(past: int, new: int) -> Tensors:
    return {
        "input_ids": torch.full((_ROWS, new), 3),
        "attention_mask": torch.ones((_ROWS, past + new), dtype=torch.long),
        "position_ids": torch.arange(past, past + new).repeat(_ROWS, 1),
    }


class _Decoder(torch.nn.Module):
    def __init__(self, module: Any, use_cache: bool) -> None:
        super().__init__()
        self.module = module
        self.use_cache = use_cache
        self.names: list[str] = []
        self._takes = set(inspect.signature(module.forward).parameters)
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        output = self.call(dict(zip(self.names, tensors, strict=True)))
        present = _flat(output.past_key_values, "present") if self.use_cache else {}
        return (output.logits[:, -1:], *present.values())

    def call(self, given: Tensors) -> Any:
        cache = _cache(given, "past") if self.use_cache else None
        if _HIDDEN in given:
            arguments = {
                "decoder_input_ids": given["input_ids"],
                "encoder_outputs": BaseModelOutput(given[_HIDDEN]),
                "attention_mask": given.get("encoder_attention_mask"),
            }
            cache = EncoderDecoderCache(cache, _cache(given, "cross")) if self.use_cache else None
        else:
            offered = {name: given[name] for name in ("input_ids", "attention_mask", "position_ids")}
            offered["logits_to_keep"] = 1
            arguments = {name: value for name, value in offered.items() if name in self._takes}
        return self.module(**arguments, past_key_values=cache, use_cache=self.use_cache)

    def example_cache(self, encoded: Tensors) -> Tensors:
        states = DynamicCache(config=self.module.config).layers
        if "past_key_values" not in self._takes or not all(hasattr(layer, "keys") for layer in states):
            raise Unsupported(
                f"{type(self.module).__name__} keeps a state other than keys and values, which this export cannot "
                "carry. Use backend.use_cache=false, or another backend."
            )
        with torch.no_grad():
            cache = self.call(_tokens(0, _PAST) | encoded).past_key_values
        return {name: part.contiguous() for name, part in _flat(cache, "past").items()}


class _Encoder(torch.nn.Module):
    def __init__(self, decoder: _Decoder, names: list[str]) -> None:
        super().__init__()
        self.decoder = decoder
        self._names = names
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.named(*tensors).values())

    def named(self, *tensors: torch.Tensor) -> Tensors:
        hidden = self.decoder.module.get_encoder()(**dict(zip(self._names, tensors, strict=True)))[0]
        if not self.decoder.use_cache:
            return {_HIDDEN: hidden}
        # One step of the decoder fills the cross-attention's cache. The exporter drops the rest of that step as unused.
        start = hidden.new_zeros((hidden.shape[0], 1), dtype=torch.long)
        cache = self.decoder.call({"input_ids": start, _HIDDEN: hidden}).past_key_values
        cross = _flat(cache.cross_attention_cache, "cross")
        return {_HIDDEN: hidden, **{name: part.contiguous() for name, part in cross.items()}}


def _cache(given: Tensors, prefix: str) -> DynamicCache:
    """Without a config every layer keeps all its tokens, and only the mask applies a sliding window."""
    cache = DynamicCache()
    for layer in itertools.takewhile(lambda layer: f"{prefix}.{layer}.key" in given, itertools.count()):
        keys, values = given[f"{prefix}.{layer}.key"], given[f"{prefix}.{layer}.value"]
        cache.update(keys, values, layer)
        # `update` makes a copy, which would end up in the graph. The inputs themselves replace it.
        cache.layers[layer].keys, cache.layers[layer].values = keys, values
    return cache


def _flat(cache: Any, prefix: str) -> Tensors:
    cache = getattr(cache, "self_attention_cache", cache)
    return {
        f"{prefix}.{number}.{part}": tensor
        for number, layer in enumerate(getattr(cache, "layers", ()))
        for part, tensor in (("key", layer.keys), ("value", layer.values))
    }
