"""Tiny models of many architectures, saved as users save theirs."""

import random
from pathlib import Path

SIZE = {
    "vocab_size": 128,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    # Wide enough that attention and positions show in the logits.
    "initializer_range": 0.2,
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
_WINDOW = {**_GROUPED, "sliding_window": 8}
_EXPERTS = {**_GROUPED, "num_experts_per_tok": 2}
_QWEN_EXPERTS = {**_EXPERTS, "num_experts": 4, "moe_intermediate_size": 16}
_HALVES = {"decoder_layers": 2, "decoder_attention_heads": 4, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
_IMAGE = {"image_size": 16, "patch_size": 4}
SETTINGS = {
    "albert": {"embedding_size": 16},
    "bart": {**_HALVES, "init_std": 0.2},
    "deit": {**_IMAGE, "architectures": ["DeiTForImageClassification"]},
    "dinov2": _IMAGE,
    "distilbert": {"hidden_dim": 64},
    "esm": {"position_embedding_type": "rotary", "mask_token_id": 3},
    "gemma": _GROUPED,
    "gemma2": {**_WINDOW, "query_pre_attn_scalar": 8},
    "gemma3_text": {**_WINDOW, "query_pre_attn_scalar": 8, "num_hidden_layers": 6},
    "gemma4_text": {**_WINDOW, "global_head_dim": 8, "vocab_size_per_layer_input": 128, "num_hidden_layers": 6},
    "gptj": {"rotary_dim": 4},
    "llama": _GROUPED,
    "mamba": {"state_size": 4},
    "mistral": _WINDOW,
    "mixtral": {**_EXPERTS, "num_local_experts": 4},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2},
    "qwen2": _GROUPED,
    "qwen2_moe": {**_QWEN_EXPERTS, "shared_expert_intermediate_size": 16},
    "qwen3": _GROUPED,
    "qwen3_moe": _QWEN_EXPERTS,
    "smollm3": {"num_key_value_heads": 2},
    "swin": {**_IMAGE, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 2, "hidden_size": 16},
    "t5": {"d_kv": 8, "d_ff": 64, "num_layers": 2, "num_decoder_layers": 2, "decoder_start_token_id": 0},
    "vit": _IMAGE,
    "whisper": {
        **_HALVES,
        "init_std": 0.2,
        "num_mel_bins": 8,
        "max_source_positions": 10,
        "max_target_positions": 64,
        "decoder_start_token_id": 1,
        "begin_suppress_tokens": None,
    },
}


def build(family, head="ForCausalLM", **settings):
    import transformers

    wanted = SIZE | SETTINGS.get(family, {}) | settings
    if family == "swin":
        del wanted["num_attention_heads"], wanted["num_hidden_layers"]
    transformers.set_seed(0)
    config = transformers.AutoConfig.for_model(family, **wanted)
    return getattr(transformers, f"AutoModel{head}").from_config(config)


def tiny(family, head="ForCausalLM", **settings):
    """Saves one in the current folder, and returns the argument that names it."""
    folder = Path(f"{family}{head}")
    build(family, head, **settings).save_pretrained(folder)
    return f"model=./{folder}"


WORDS = "the a film plot was is not very good bad dull fine and but it really".split()  # noqa: SIM905


def with_tokenizer(argument):
    """Adds a tokenizer of one token a word to the folder that `tiny` wrote."""
    import tokenizers
    import transformers

    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[END]", *WORDS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]")
    wrapped.save_pretrained(argument.removeprefix("model="))
    return argument


def sentences(count, longest=9):
    chance = random.Random(0)
    return [" ".join(chance.choices(WORDS, k=chance.randint(2, longest))) for _ in range(count)]


TEMPLATE = (
    "{% for m in messages %}<|{{ m['role'] }}|>{{ m['content'] }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def save_chat_model(folder, family="llama", words=WORDS, **settings):
    """A tiny model with a byte-level tokenizer of ASCII words, and a chat template."""
    import tokenizers
    import transformers

    fast = tokenizers.Tokenizer(tokenizers.models.BPE())
    fast.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    fast.decoder = tokenizers.decoders.ByteLevel()
    special = ["<|user|>", "<|assistant|>", "<|end|>"]
    fast.train_from_iterator([" ".join(words * 2)], tokenizers.trainers.BpeTrainer(special_tokens=special))
    ends = dict.fromkeys(("eos_token", "pad_token"), "<|end|>")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=fast, chat_template=TEMPLATE, **ends)
    model = build(family, **{"vocab_size": len(tokenizer), "hidden_size": 64, "head_dim": 16} | settings)
    # A random model would otherwise answer with special tokens, which servers hide.
    model.lm_head.weight.data[: len(special)] = 0
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def embedder(pooling="cls", include_prompt=True, **settings):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    encoder = modules.Transformer(with_tokenizer(tiny("bert", "")).removeprefix("model="), max_seq_length=8)
    pool = modules.Pooling(32, pooling, include_prompt=include_prompt)
    model = SentenceTransformer(
        modules=[encoder, pool, modules.Dense(32, 32), modules.Normalize()], device="cpu", **settings
    )
    model.save("embedder", create_model_card=False)
    return model
