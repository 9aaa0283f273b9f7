"""Prompts: the inputs that a generation starts from, and their padding. Only numpy is needed."""

import numpy as np

Prompt = dict[str, np.ndarray]

# What an encoder-decoder's decoder starts from. Its presence marks the prompt as an encoder's.
DECODER_START = "decoder_input_ids"


def padded_length(length: int, multiple: int | None) -> int:
    return length + -length % (multiple or 1)


def pad(prompt: Prompt, multiple: int | None) -> Prompt:
    """A decoder's prompt is padded on the left and an encoder's on the right. The mask hides the padding."""
    if not multiple or "input_ids" not in prompt:
        return prompt
    ids = prompt["input_ids"]
    added = padded_length(ids.shape[1], multiple) - ids.shape[1]
    sides = ((0, 0), (0, added) if DECODER_START in prompt else (added, 0))
    return prompt | {"input_ids": np.pad(ids, sides), "attention_mask": np.pad(prompt["attention_mask"], sides)}


def count_tokens(prompt: Prompt) -> int | None:
    """Without padding. None for a prompt of audio or images."""
    return int(prompt["attention_mask"].sum()) if "input_ids" in prompt else None
