"""PEFT's adapters, initialised from the seed so that the reference gets the same weights."""

import dataclasses

import peft
import torch

from runner.codec import JsonObject
from runner.errors import JobError, Unsupported, suggest
from runner.models.model import Model

_CONFIGS = {
    "lora": (peft.LoraConfig, {}),
    "ia3": (peft.IA3Config, {}),
    "prefix_tuning": (peft.PrefixTuningConfig, {"num_virtual_tokens": 8}),
    "prompt_tuning": (peft.PromptTuningConfig, {"num_virtual_tokens": 8}),
}
PEFT_TASKS = {
    "text-generation": "CAUSAL_LM",
    "text2text-generation": "SEQ_2_SEQ_LM",
    "text-classification": "SEQ_CLS",
    "text-ranking": "SEQ_CLS",
    "token-classification": "TOKEN_CLS",
    "question-answering": "QUESTION_ANS",
    "feature-extraction": "FEATURE_EXTRACTION",
}
# These name other files or models to load.
_REFUSED = {"peft_type", "task_type", "base_model_name_or_path", "tokenizer_name_or_path", "tokenizer_kwargs"}
_REFUSED |= {"megatron_config", "megatron_core", "auto_mapping", "inference_mode"}


def adapt(model: Model, strategy: str, settings: JsonObject, seed: int) -> None:
    kind, defaults = _CONFIGS[strategy]
    known = {field.name for field in dataclasses.fields(kind)} - _REFUSED
    if unknown := settings.keys() - known:
        name = min(unknown)
        raise JobError(f"backend.peft_config.{name} is not a setting of {strategy} here. {suggest(name, known)}")
    task = PEFT_TASKS.get(model.task) if model.inputs is None else None
    if strategy.endswith("_tuning") and task is None:
        raise Unsupported(f"{strategy} is for {', '.join(PEFT_TASKS)}. Use lora.")
    torch.manual_seed(seed)
    try:
        model.adapted = peft.get_peft_model(model.module, kind(task_type=task, **defaults | settings))
    except ValueError as error:
        reason = " ".join(str(error).split())[:300]
        raise Unsupported(f"PEFT cannot put {strategy} on this model: {reason} Check backend.peft_config.") from error
    if strategy == "prefix_tuning":
        # The prefix comes in as a cache, which a model that was told to keep none would drop.
        model.constants.pop("use_cache", None)
