"""A GGUF file as transformers reads it: with its weights unpacked to floats. That is the reference of such a model."""

from pathlib import Path
from typing import Any

import tokenizers
import transformers
from tokenizers import pre_tokenizers

from runner.errors import Unsupported, short_message
from runner.extras import require_extra
from runner.models.source import ModelSpec

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
_SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*"
)
# By llama.cpp's name for a way of splitting text: its pattern. None stands for GPT-2's own.
SPLITTERS = {
    "gpt-2": None,
    "smollm": None,
    "llama-bpe": _WORDS.replace("DIGITS", r"\p{N}{1,3}") + _SPACES,
    "qwen2": _WORDS.replace("DIGITS", r"\p{N}") + _SPACES,
    "tekken": _CASED_WORDS + _SPACES,
}
# With these, llama.cpp takes a word that is in the vocabulary whole, and starts a text with a token.
_WHOLE_WORDS = ("llama-bpe", "tekken")
# The kinds of token that are never split.
_CONTROL, _USER_DEFINED = 3, 4


def read(kind: Any, spec: ModelSpec, **settings: Any) -> Any:
    """`kind` is one of transformers' classes with `from_pretrained`."""
    require_extra("llamacpp", "A GGUF model")
    file = Path(spec.source.location)
    try:
        return kind.from_pretrained(file.parent, gguf_file=file.name, **settings)
    except (AttributeError, ValueError, LookupError, NotImplementedError) as error:
        raise Unsupported(
            f"transformers cannot read {file.name} ({short_message(error)}), so there is nothing to check it against. "
            "Name its original with reference=MODEL."
        ) from error


def read_tokenizer(spec: ModelSpec) -> Any:
    """transformers takes every Llama's byte-level vocabulary for Llama 3's, and adds tokens that it does not have."""
    require_extra("llamacpp", "A GGUF model")
    import gguf

    fields = gguf.GGUFReader(spec.source.location).fields
    metadata = {
        name.rpartition(".")[2]: field.contents() for name, field in fields.items() if name.startswith("tokenizer.")
    }
    if metadata.get("model") != "gpt2" or metadata.get("pre") not in SPLITTERS or "token_type" not in metadata:
        return read(transformers.AutoTokenizer, spec)
    tokens, rule = metadata["tokens"], metadata["pre"]
    merges = [tuple(pair.split(" ")) for pair in metadata["merges"]]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    fast = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, ignore_merges=rule in _WHOLE_WORDS))
    fast.pre_tokenizer, fast.decoder = pre_tokenizer(rule), tokenizers.decoders.ByteLevel()
    for kind, add in ((_CONTROL, fast.add_special_tokens), (_USER_DEFINED, fast.add_tokens)):
        add([token for token, token_type in zip(tokens, metadata["token_type"], strict=True) if token_type == kind])
    ends = {
        f"{end}_token": tokens[metadata[f"{end}_token_id"]] for end in ("bos", "eos") if f"{end}_token_id" in metadata
    }
    if metadata.get("add_bos_token", rule in _WHOLE_WORDS):
        start = [("start", metadata["bos_token_id"])]
        fast.post_processor = tokenizers.processors.TemplateProcessing("start $A", "start $A $B", start)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=fast, chat_template=metadata.get("chat_template"), **ends
    )


def pre_tokenizer(rule: str) -> Any:
    steps = [pre_tokenizers.Digits(individual_digits=True)] if rule == "smollm" else []
    if pattern := SPLITTERS[rule]:
        steps.append(pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated"))
    return pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern)])
