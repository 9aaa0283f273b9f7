"""The architectures that run on keras-hub, by their model_type in transformers. No library is imported here."""

from typing import NotRequired, TypedDict

# What the export holds beside transformers' own files: how each output follows from the backbone's.
HEADS_FILE = "heads.json"
HEAD_WEIGHTS_FILE = "heads.safetensors"

# keras-hub's class for each family that generates.
GENERATORS = {
    "bart": "BartSeq2SeqLM",
    "gemma": "GemmaCausalLM",
    "gemma2": "GemmaCausalLM",
    "gemma3_text": "Gemma3CausalLM",
    "gemma4_text": "Gemma4CausalLM",
    "gpt2": "GPT2CausalLM",
    "llama": "Llama3CausalLM",
    "mistral": "MistralCausalLM",
    "mixtral": "MixtralCausalLM",
    "opt": "OPTCausalLM",
    "qwen2": "QwenCausalLM",
    "qwen2_moe": "QwenMoeCausalLM",
    "qwen3": "Qwen3CausalLM",
    "qwen3_moe": "Qwen3MoeCausalLM",
    "smollm3": "SmolLM3CausalLM",
    "t5": "T5Seq2SeqLM",
}

# keras-hub converts the other families' backbones alone. Each output is a list of steps from the last hidden state:
# an operation that network.py knows, or the name of a Linear or LayerNorm in the PyTorch model.
Outputs = list[list[str]]


class HeadStep(TypedDict):
    """One of those steps, as HEADS_FILE stores it."""

    # dense, norm, pool, cut, or the name of an operation.
    kind: str
    # The layer whose weights a dense or norm step uses.
    name: NotRequired[str]
    epsilon: NotRequired[float]
    # Of sentence-transformers' steps: how a pool step pools, and how many values a cut step keeps.
    modes: NotRequired[list[str]]
    width: NotRequired[int]


_POOLED: Outputs = [[], ["first", "pooler.dense", "tanh"]]
_TOKENS: dict[str, Outputs] = {
    "token-classification": [["classifier"]],
    "question-answering": [["qa_outputs", "starts"], ["qa_outputs", "ends"]],
}
_ROBERTA: dict[str, Outputs] = {
    **_TOKENS,
    "feature-extraction": _POOLED,
    "text-classification": [["first", "classifier.dense", "tanh", "classifier.out_proj"]],
    "fill-mask": [["lm_head.dense", "gelu", "lm_head.layer_norm", "lm_head.decoder"]],
}
_BERT_MASK = "cls.predictions"

ENCODERS: dict[str, dict[str, Outputs]] = {
    "albert": {
        **_TOKENS,
        "feature-extraction": [[], ["first", "pooler", "tanh"]],
        "text-classification": [["first", "albert.pooler", "tanh", "classifier"]],
        "fill-mask": [["predictions.dense", "activation", "predictions.LayerNorm", "predictions.decoder"]],
    },
    "bert": {
        **_TOKENS,
        "feature-extraction": _POOLED,
        "text-classification": [["first", "bert.pooler.dense", "tanh", "classifier"]],
        "fill-mask": [
            [
                f"{_BERT_MASK}.transform.dense",
                "activation",
                f"{_BERT_MASK}.transform.LayerNorm",
                f"{_BERT_MASK}.decoder",
            ]
        ],
    },
    "deit": {"feature-extraction": _POOLED, "image-classification": [["first", "classifier"]]},
    "dinov2": {"feature-extraction": [[], ["first"]], "image-classification": [["first and mean", "classifier"]]},
    "distilbert": {
        **_TOKENS,
        "feature-extraction": [[]],
        "text-classification": [["first", "pre_classifier", "relu", "classifier"]],
        "fill-mask": [["vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"]],
    },
    "esm": _ROBERTA,
    "roberta": _ROBERTA,
    "swin": {"feature-extraction": [[], ["mean"]], "image-classification": [["mean", "classifier"]]},
    "vit": {"feature-extraction": _POOLED, "image-classification": [["first", "classifier"]]},
    "xlm-roberta": _ROBERTA,
}
