"""A transformers model as a float32 GGUF file, for the Llama, Qwen and GPT-2 families."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers

from runner.backends.llamacpp.vocabulary import write_vocabulary
from runner.errors import Unsupported

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gpt2": gguf.MODEL_ARCH.GPT2,
}
_OWN_WAY = "Convert it with llama.cpp's convert_hf_to_gguf.py, then use model=FILE.gguf reference=MODEL."

# The settings of a config that go into the file, themselves or as tensors.
_CARRIED = {
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "head_dim"),
    *("num_key_value_heads", "max_position_embeddings", "rms_norm_eps", "rope_parameters", "tie_word_embeddings"),
    *("attention_bias", "mlp_bias", "n_positions", "n_embd", "n_layer", "n_head", "n_inner", "layer_norm_epsilon"),
}
# Parts of the names of those that change no answer. The layers that have a window are checked on their own.
_HARMLESS = (
    *("drop", "_token_id", "initializer_", "summary_", "use_cache", "pretraining_tp", "reorder_and_upcast"),
    *("layer_types", "sliding_window", "max_window_layers"),
)
# What llama.cpp computes, where the file cannot say otherwise.
_FIXED = {
    "hidden_act": ("silu", "swish"),
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "partial_rotary_factor": (None, 1),
    "attention_chunk_size": (None,),
    "is_causal": (True,),
}


def convert(module: Any, tokenizer: Any | None, file: Path) -> list[tuple[str, str]]:
    """Returns what the user should know about the file."""
    config = module.config
    if (architecture := _ARCHITECTURES.get(config.model_type)) is None:
        raise Unsupported(f"Only {', '.join(_ARCHITECTURES)} are converted here, not {config.model_type}. {_OWN_WAY}")
    _refuse_what_is_lost(config)
    writer = gguf.GGUFWriter(file, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_name(config.model_type)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if architecture == gguf.MODEL_ARCH.GPT2:
        writer.add_feed_forward_length(config.n_inner or 4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        _write_rotary_settings(writer, module)
    cautions = write_vocabulary(writer, config, tokenizer)
    for name, array in _tensors(module, architecture):
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return cautions


def _refuse_what_is_lost(config: Any) -> None:
    """Any setting that the file does not hold must have the value that llama.cpp assumes."""
    general = {field.name for field in dataclasses.fields(transformers.PreTrainedConfig)}
    allowed = {
        field.name: (field.default,)
        for field in dataclasses.fields(config)
        if field.name not in _CARRIED | general and not any(part in field.name for part in _HARMLESS)
    }
    values = vars(config) | (getattr(config, "rope_parameters", None) or {})
    lost = [name for name, usual in (allowed | _FIXED).items() if values.get(name, usual[0]) not in usual]
    # A short prompt would not show that the window is missing.
    slides = "sliding_attention" in (values.get("layer_types") or ["sliding_attention"])
    if slides and 0 < (values.get("sliding_window") or 0) < config.max_position_embeddings:
        lost.append("sliding_window")
    if lost:
        named = ", ".join(f"{name}={values[name]}" for name in lost)
        raise Unsupported(f"llama.cpp would run this model without its {named}. Use another backend.")


def _write_rotary_settings(writer: Any, module: Any) -> None:
    config, rope = module.config, module.config.rope_parameters
    width = module.base_model.layers[0].self_attn.head_dim
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_key_length(width)
    writer.add_value_length(width)
    writer.add_rope_dimension_count(width)
    writer.add_rope_freq_base(rope["rope_theta"])
    if (kind := rope.get("rope_type", "default")) == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif kind == "llama3":
        # llama.cpp divides each plain frequency by a factor. transformers holds the result.
        plain = rope["rope_theta"] ** -(np.arange(0, width, 2) / width)
        factors = plain / module.base_model.rotary_emb.inv_freq.double().numpy()
        writer.add_tensor("rope_freqs.weight", factors.astype(np.float32))
    elif kind != "default":
        raise Unsupported(f"The model's positions are scaled by {kind}, which is not converted here. {_OWN_WAY}")


def _tensors(module: Any, architecture: Any) -> Iterator[tuple[str, np.ndarray]]:
    config = module.config
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    # A tied output layer is listed once, as the embedding, and llama.cpp then ties it too.
    for name, parameter in module.named_parameters():
        tensor = parameter.detach().float()
        if (theirs := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
            raise Unsupported(f"llama.cpp has no place for the tensor {name}. {_OWN_WAY}")
        if architecture == gguf.MODEL_ARCH.GPT2 and tensor.ndim == 2 and theirs.startswith("blk."):
            tensor = tensor.T  # GPT-2 stores its layers' weights transposed.
        elif architecture == gguf.MODEL_ARCH.LLAMA and (".attn_q." in theirs or ".attn_k." in theirs):
            tensor = _paired(tensor, config.num_attention_heads if ".attn_q." in theirs else config.num_key_value_heads)
        yield theirs, tensor.contiguous().numpy()


def _paired(tensor: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates each head's first half against its second half, and llama.cpp rotates neighbours."""
    first, second = tensor.unflatten(0, (heads, -1)).chunk(2, dim=1)
    return torch.stack([first, second], dim=2).flatten(0, 2)
