"""Prompts: the inputs that a generation starts from, and their padding. Only numpy is needed."""

import json
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from runner.pipeline.records import DECODER_START

# Checking a config imports this module, and numpy would take a fifth of that time.
if TYPE_CHECKING:
    import numpy as np

Prompt = dict[str, "np.ndarray"]

# The chat that each prompt's tokens were made from, for a server that applies its own template.
Chats = dict[tuple[int, ...], list[dict[str, str]]]
_CHATS_FILE = "chats.json"


@dataclass(frozen=True)
class PromptFacts:
    """Of all of a job's prompts."""

    rows: int = 1
    longest: int = 0
    new_tokens: int = 0
    # Whether some batch has rows of different lengths, and every token that occurs.
    padded: bool = False
    tokens: frozenset[int] = frozenset()
    # Whether they come one by one from many threads. One of `rows` then leaves the batch size to the engine.
    concurrent: bool = False


def spare_token(vocabulary: int, in_use: Set[int]) -> int:
    """For an engine that must have a token to end on, and is kept from ever choosing it."""
    return next((token for token in reversed(range(vocabulary)) if token not in in_use), 0)


def describe_prompts(prompts: Iterable[Prompt], new_tokens: int) -> PromptFacts:
    lengths = []
    tokens: set[int] = set()
    for rows in (unpadded(prompt) for prompt in prompts if "input_ids" in prompt):
        lengths.append(list(map(len, rows)))
        tokens.update(*rows)
    padded = any(len(set(batch)) > 1 for batch in lengths)
    return PromptFacts(
        max(map(len, lengths), default=1), max(map(max, lengths), default=0), new_tokens, padded, frozenset(tokens)
    )


def unpadded(prompt: Prompt) -> list[list[int]]:
    if (masks := prompt.get("attention_mask")) is None:
        return prompt["input_ids"].tolist()
    return [ids[mask > 0].tolist() for ids, mask in zip(prompt["input_ids"], masks, strict=True)]


def write_chats(folder: Path, chats: Chats) -> None:
    if chats:
        (folder / _CHATS_FILE).write_text(json.dumps(list(chats.items())))


def read_chats(folder: Path) -> Chats:
    stored = json.loads((folder / _CHATS_FILE).read_bytes()) if (folder / _CHATS_FILE).exists() else []
    return {tuple(tokens): chat for tokens, chat in stored}


def padded_length(length: int, multiple: int | None) -> int:
    return length + -length % (multiple or 1)


def pad(prompt: Prompt, multiple: int | None) -> Prompt:
    """A decoder's prompt is padded on the left and an encoder's on the right. The mask hides the padding."""
    if not multiple or "input_ids" not in prompt:
        return prompt
    import numpy as np

    ids = prompt["input_ids"]
    added = padded_length(ids.shape[1], multiple) - ids.shape[1]
    sides = ((0, 0), (0, added) if DECODER_START in prompt else (added, 0))
    return prompt | {"input_ids": np.pad(ids, sides), "attention_mask": np.pad(prompt["attention_mask"], sides)}


def count_tokens(prompt: Prompt) -> int | None:
    """Without padding. None for a prompt of audio or images."""
    return int(prompt["attention_mask"].sum()) if "input_ids" in prompt else None
