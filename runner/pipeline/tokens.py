"""A model's tokenizer, and cutting its tokens to length. Neither keeps any state, so threads can share them."""

import functools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.pipeline.settings import TextSettings

TOKENIZER_FILE = "tokenizer.json"


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    types: list[int]
    # Whether each is from the first text (0) or the second (1). None for those that must not be cut.
    parts: list[int | None]
    offsets: list[tuple[int, int]]

    def places_of(self, part: int) -> list[int]:
        return [place for place, found in enumerate(self.parts) if found == part]

    def at(self, places: Sequence[int]) -> "Tokens":
        return Tokens(
            [self.ids[place] for place in places],
            [self.types[place] for place in places],
            [self.parts[place] for place in places],
            [self.offsets[place] for place in places],
        )

    def without(self, places: Container[int]) -> "Tokens":
        return self.at([place for place in range(len(self.ids)) if place not in places])


class Tokenizer:
    def __init__(self, folder: Path, settings: TextSettings, trust_remote_code: bool) -> None:
        self._folder, self._trust_remote_code, self._light = folder, trust_remote_code, None
        if settings.library == "tokenizers":
            import tokenizers

            self._light = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER_FILE))
            self._light.no_padding()
            self._light.no_truncation()
            self._light.encode_special_tokens = settings.split_special_tokens

    @functools.cached_property
    def full(self) -> Any:
        """transformers' own, which takes seconds to import."""
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(
            self._folder, trust_remote_code=self._trust_remote_code, local_files_only=True
        )
        if tokenizer.is_fast:
            # Its first call would do this, and fail if another thread were using it.
            tokenizer.backend_tokenizer.no_padding()
            tokenizer.backend_tokenizer.no_truncation()
        return tokenizer

    @property
    def is_in_python(self) -> bool:
        return self._light is None and not self.full.is_fast

    def encode(self, text: str, pair: str | None = None, *, special: bool = True) -> Tokens:
        if self._light:
            found = self._light.encode(text, pair, add_special_tokens=special)
        else:
            wanted = {"return_token_type_ids": True, "return_special_tokens_mask": True, "verbose": False}
            encoded = self.full(text, pair, add_special_tokens=special, **wanted)
            if self.is_in_python:
                return self._from_python(encoded, len(self.full.tokenize(text)))
            found = encoded.encodings[0]
        return Tokens(found.ids, found.type_ids, found.sequence_ids, found.offsets)

    def decode(self, ids: Sequence[int], *, special: bool = False) -> str:
        return (self._light or self.full).decode(list(ids), skip_special_tokens=not special)

    def _from_python(self, encoded: Any, first_length: int) -> Tokens:
        """Such a tokenizer tells no offsets."""
        ids = encoded["input_ids"]
        parts: list[int | None] = [None] * len(ids)
        ordinary = (place for place, is_special in enumerate(encoded["special_tokens_mask"]) if not is_special)
        for number, place in enumerate(ordinary):
            parts[place] = int(number >= first_length)
        return Tokens(ids, encoded["token_type_ids"], parts, [(0, 0)] * len(ids))


def cut(tokens: Tokens, length: int, *, left: bool, in_python: bool = False) -> Tokens:
    """As transformers' `truncation=True`: the longer text of a pair loses tokens first."""
    first, second = tokens.places_of(0), tokens.places_of(1)
    room = max(length - tokens.parts.count(None), 0)
    # Its two kinds of tokenizer differ in which text gets the odd token.
    half = (room + 1) // 2 if in_python or len(first) > len(second) else room // 2
    of_first = min(len(first), max(half, room - len(second)))
    lost = _lost(first, of_first, left) + _lost(second, room - of_first, left)
    return tokens.without(set(lost))


def shorten(tokens: Tokens, part: int, length: int) -> Tokens:
    return tokens.without(set(tokens.places_of(part)[length:]))


def windows(tokens: Tokens, part: int, length: int, overlap: int, *, left: bool) -> Iterator[Tokens]:
    """Each has a stretch of one text, and all the other tokens. As transformers' `stride`."""
    if len(tokens.ids) <= length:
        yield tokens
        return
    inside = tokens.places_of(part)
    around = [*range(inside[0]), *range(inside[-1] + 1, len(tokens.ids))]
    room = max(length - len(around), 1)
    if left:
        inside.reverse()
    for start in range(0, len(inside), max(room - overlap, 1)):
        yield tokens.at(sorted(around + inside[start : start + room]))
        if start + room >= len(inside):
            return


def _lost(places: list[int], kept: int, left: bool) -> list[int]:
    return places[: max(len(places) - kept, 0)] if left else places[kept:]
