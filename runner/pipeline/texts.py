"""Reads texts, pairs and chats into tokens."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from runner.pipeline.records import (
    Arrays,
    InputError,
    Item,
    Layout,
    Record,
    Window,
    chat_field,
    check_fields,
    text_field,
)
from runner.pipeline.settings import Prompt, Settings
from runner.pipeline.tokens import Tokenizer, Tokens, cut, shorten, windows


class TextReader:
    def __init__(self, folder: Path, settings: Settings) -> None:
        assert settings.reader.text is not None
        self._settings, self._decoder = settings.reader.text, settings.decoder.kind
        self._generates = settings.reader.generates
        self.tokenizer = Tokenizer(folder, self._settings, settings.reader.trust_remote_code)
        self._prompts = {prompt.role: prompt for prompt in self._settings.prompts}
        takes = {
            "text": True,
            "text_pair": self._settings.pair != "refused",
            "role": "query" in self._prompts,
            "messages": self._settings.chats != "refused",
            "prompt": self._generates,
        }
        self.fields = [name for name, is_taken in takes.items() if is_taken]

    def read(self, record: Record) -> Item:
        check_fields(record, self.fields)
        prompt, chat = self._prompt_for(record), self.chat_of(record)
        if chat is None:
            text, pair = self._texts_of(record)
        else:
            text, pair = render(self.tokenizer.full, chat, generates=self._generates), None
        tokens = self._encode(text, pair, prompt, is_chat=chat is not None)
        if not tokens.ids:
            raise InputError("its text gives no tokens. Give some text.")
        if self._settings.overlap is not None:
            return self._in_windows(tokens, text, pair, self._settings.overlap)
        limit = prompt.max_length or self._settings.max_length or len(tokens.ids)
        truncated = len(tokens.ids) > limit
        if truncated:
            # The end of a chat asks for the answer.
            left = self._settings.cut_left or (chat is not None and not self._prompts)
            tokens = cut(tokens, limit - self._settings.room, left=left, in_python=self.tokenizer.is_in_python)
        row = _row(tokens, prompt, self._settings.gives_token_types)
        return Item([row], Layout([self._window(tokens)], truncated=truncated))

    def chat_of(self, record: Record) -> list[dict[str, str]] | None:
        """None for a record that does not go through the chat template."""
        if self._settings.chats == "joined" or "prompt" in record:
            return None
        if "messages" in record:
            return chat_field(record)
        if self._settings.chats == "all":
            return [{"role": "user", "content": "\n".join(filter(None, self._texts_of(record)))}]
        return None

    def _texts_of(self, record: Record) -> tuple[str, str | None]:
        if "prompt" in record:
            check_fields(record, ["prompt"])
            return text_field(record, "prompt"), None
        if "messages" in record:
            return "\n".join(message["content"] for message in chat_field(record)), None
        has_pair = "text_pair" in record or self._settings.pair == "needed"
        return text_field(record, "text"), text_field(record, "text_pair") if has_pair else None

    def _prompt_for(self, record: Record) -> Prompt:
        if record.get("role", "query") not in ("query", "passage"):
            raise InputError('its role is neither "query" nor "passage". Give one of them, or no role.')
        return self._prompts.get(record.get("role", ""), Prompt())

    def _encode(self, text: str, pair: str | None, prompt: Prompt, *, is_chat: bool) -> Tokens:
        if prompt.after is not None:
            tokens = self.tokenizer.encode(
                f"{prompt.before}{text}{prompt.between}{pair or ''}{prompt.after}", special=False
            )
            return dataclasses.replace(tokens, parts=[0] * (len(tokens.ids) - prompt.uncut) + [None] * prompt.uncut)
        # A chat template writes the special tokens itself, but sentence-transformers adds its own to any text.
        start = self._settings.start_token
        has_special = (is_chat and not self._prompts) or bool(start and text.startswith(start))
        if not pair and not self._prompts:
            pair = None  # transformers takes an empty second text for none.
        return self.tokenizer.encode(prompt.before + text, pair, special=not has_special)

    def _in_windows(self, tokens: Tokens, text: str, pair: str | None, overlap: int) -> Item:
        limit, whole = self._settings.max_length or len(tokens.ids), len(tokens.ids)
        part = 0 if pair is None else 1
        if part == 1 and whole > limit:  # Each window repeats the question.
            tokens = shorten(tokens, 0, limit // 2)
        if part == 1 and not tokens.places_of(1):
            raise InputError("its text_pair gives no tokens. Give the context there.")
        found = list(windows(tokens, part, limit, overlap, left=self._settings.cut_left))
        rows = [_row(window, Prompt(), self._settings.gives_token_types) for window in found]
        return Item(
            rows, Layout([self._window(window, part) for window in found], pair or text, len(tokens.ids) < whole)
        )

    def _window(self, tokens: Tokens, part: int | None = None) -> Window:
        """With the offsets of the text that `part` names."""
        window = Window(len(tokens.ids), self._settings.pad_left, ids=tokens.ids if self._decoder == "masks" else [])
        if part is None:
            return window
        offsets = [
            offset if found == part else None for offset, found in zip(tokens.offsets, tokens.parts, strict=True)
        ]
        return dataclasses.replace(window, offsets=offsets)


def render(owner: Any, chat: list[Any], *, generates: bool) -> str:
    """`owner` is a tokenizer or a processor. A model goes on from an answer that ends the chat."""
    if not owner.chat_template:
        raise InputError("the model has no chat template. Give a text, or use an instruct model.")
    asks = chat[-1]["role"] != "assistant"
    try:
        return owner.apply_chat_template(
            chat, add_generation_prompt=asks, continue_final_message=generates and not asks, tokenize=False
        )
    except Exception as error:  # A template may raise anything, such as for roles that do not alternate.
        raise InputError(f"the chat template refuses it ({error}). Mend it.") from error


def _row(tokens: Tokens, prompt: Prompt, with_types: bool) -> Arrays:
    ids = np.array([tokens.ids], np.int64)
    positions = np.arange(ids.shape[1])[None]
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.array([tokens.types], np.int64) if with_types else np.zeros_like(ids),
        "position_ids": positions,
        "pooling_mask": (positions >= prompt.unpooled).astype(np.int64),
    }
