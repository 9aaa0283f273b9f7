"""Models that need no download: `-tiny` for trying things out, `-small` for timings that mean something."""

from runner.codec import JsonObject

_TOKENS = {"bos_token_id": 1, "eos_token_id": 2}
_T5_TOKENS = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}


def _layers(width: int, depth: int, heads: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "num_hidden_layers": depth,
        "num_attention_heads": heads,
        "intermediate_size": 4 * width,
    }


def _t5(width: int, depth: int, heads: int) -> dict[str, int]:
    return {"d_model": width, "d_kv": width // heads, "d_ff": 4 * width, "num_layers": depth, "num_heads": heads}


# Name: transformers class, and the settings of its config.
CATALOGUE: dict[str, tuple[str, JsonObject]] = {
    "bert-tiny": ("BertForSequenceClassification", {**_layers(32, 2, 2), "vocab_size": 1000}),
    "bert-small": ("BertForSequenceClassification", {**_layers(384, 4, 6), "vocab_size": 8000}),
    "gpt2-tiny": ("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 1000, **_TOKENS}),
    "gpt2-small": ("GPT2LMHeadModel", {"n_embd": 384, "n_layer": 4, "n_head": 6, "vocab_size": 8000, **_TOKENS}),
    "llama-tiny": ("LlamaForCausalLM", {**_layers(32, 2, 4), "num_key_value_heads": 2, "vocab_size": 1000, **_TOKENS}),
    "llama-small": (
        "LlamaForCausalLM",
        {**_layers(384, 4, 6), "num_key_value_heads": 2, "vocab_size": 8000, **_TOKENS},
    ),
    "t5-tiny": ("T5ForConditionalGeneration", {**_t5(32, 2, 2), "vocab_size": 1000, **_T5_TOKENS}),
    "t5-small": ("T5ForConditionalGeneration", {**_t5(256, 4, 4), "vocab_size": 8000, **_T5_TOKENS}),
    "vit-tiny": (
        "ViTForImageClassification",
        {**_layers(32, 2, 2), "image_size": 32, "patch_size": 8, "num_labels": 10},
    ),
    "vit-small": ("ViTForImageClassification", {**_layers(192, 6, 3), "image_size": 224, "num_labels": 10}),
    "resnet-tiny": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "layer_type": "basic", "num_labels": 10},
    ),
    "resnet-small": (
        "ResNetForImageClassification",
        {
            "embedding_size": 32,
            "hidden_sizes": [32, 64, 128, 256],
            "depths": [2] * 4,
            "layer_type": "basic",
            "num_labels": 10,
        },
    ),
}
