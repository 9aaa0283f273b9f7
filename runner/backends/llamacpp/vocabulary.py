"""A model's tokenizer, in GGUF's terms. Our own jobs send token ids, so it matters once the file is used elsewhere."""

import json
import re
from typing import Any

import gguf

from runner.errors import Unsupported
from runner.models.gguf_file import SPLITTERS, pre_tokenizer

_CHECK_IT = "Timings and answers here are not affected. Before you ship the file, convert it with llama.cpp's script."
# The known rules all split this differently.
_TRICKY = "It's IT'S camelCase XMLHttp 1234567 ½ (a)/\n/b.\r\n\n  \tx$y e\u0301té 漢字かな 한글 नमस्ते 🙂!!  end  "


def write_vocabulary(writer: Any, config: Any, tokenizer: Any | None) -> list[tuple[str, str]]:
    """Returns what the user should know about it."""
    fast = getattr(tokenizer, "backend_tokenizer", None)
    described = json.loads(fast.to_str()) if fast else {}
    if tokenizer is None or described.get("model", {}).get("type") != "BPE":
        _write_numbers(writer, config.vocab_size)
        return [] if tokenizer is None else [("Its tokenizer is not BPE, so the GGUF file has none.", _CHECK_IT)]
    model = described["model"]
    known = {number: token for token, number in tokenizer.get_vocab().items()}
    added = {token["id"]: token["special"] for token in described["added_tokens"]}
    tokens = [known.get(number, f"[PAD{number}]") for number in range(config.vocab_size)]
    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    if model.get("byte_fallback"):
        # SentencePiece joins the pair whose result scores highest, which is the earliest merge.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_splitter(fast))
        writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_token_list(tokens)
    writer.add_token_types([_kind(token, number in known, added.get(number)) for number, token in enumerate(tokens)])
    for name in ("bos", "eos", "unk"):
        if (number := getattr(tokenizer, f"{name}_token_id")) is not None and number < len(tokens):
            getattr(writer, f"add_{name}_token_id")(number)
    writer.add_add_bos_token(tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id)
    if isinstance(tokenizer.chat_template, str):
        writer.add_chat_template(tokenizer.chat_template)
    return []


def _splitter(tokenizer: Any) -> str:
    """llama.cpp knows each way of splitting text by a name. It is found by trying them."""

    def pieces(rule: Any) -> list[str]:
        return [piece for piece, _ in rule.pre_tokenize_str(_TRICKY)] if rule else []

    for name in SPLITTERS:
        if pieces(pre_tokenizer(name)) == pieces(tokenizer.pre_tokenizer):
            return name
    raise Unsupported(
        f"The tokenizer's pre_tokenizer is none of {', '.join(SPLITTERS)}, so llama.cpp would split text otherwise. "
        "Convert it with llama.cpp's convert_hf_to_gguf.py, then use model=FILE.gguf reference=MODEL."
    )


def _kind(token: str, is_known: bool, is_special: bool | None) -> Any:
    if not is_known:
        return gguf.TokenType.UNUSED
    if is_special is not None:
        return gguf.TokenType.CONTROL if is_special else gguf.TokenType.USER_DEFINED
    return gguf.TokenType.BYTE if re.fullmatch("<0x[0-9A-F]{2}>", token) else gguf.TokenType.NORMAL


def _write_numbers(writer: Any, size: int) -> None:
    """The server needs some text for each token."""
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([f"Ġ{number}" for number in range(size)])
    writer.add_token_merges(["Ġ 0"])
