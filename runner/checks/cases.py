"""What lies beside the prepared inputs so that answers can be judged and put in words: the cases and the vocabulary."""

import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from runner.codec import decode, encode
from runner.schema.examples import Case

_CASES = "cases.jsonl"
_TOKENIZER = "tokenizer.json"
# For a tokenizer that is written in Python, as those of CTC speech models are.
_TOKENS = "tokens.json"


def write_cases(folder: Path, cases: Iterable[Case], tokenizer: Any | None) -> None:
    with (folder / _CASES).open("w") as lines:
        lines.writelines(f"{encode(case)}\n" for case in cases)
    if tokenizer is not None and hasattr(tokenizer, "backend_tokenizer"):
        tokenizer.backend_tokenizer.save(str(folder / _TOKENIZER))
    elif tokenizer is not None:
        space = getattr(tokenizer, "word_delimiter_token", None) or "▁"
        hidden = set(tokenizer.all_special_tokens) - {space}
        tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        (folder / _TOKENS).write_text(json.dumps(["" if own in hidden else own.replace(space, " ") for own in tokens]))


class Cases:
    """Without a folder, or for made-up inputs, there are none."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder if folder and (folder / _CASES).exists() else None

    def __bool__(self) -> bool:
        return self._folder is not None

    def __iter__(self) -> Iterator[Case]:
        """Blank ones follow the last, without end."""
        if self._folder:
            with (self._folder / _CASES).open("rb") as lines:
                yield from (decode(Case, json.loads(line)) for line in lines)
        while True:
            yield Case()

    def words(self, tokens: Iterable[Any], *, special: bool = False) -> str:
        ids, vocabulary = [int(token) for token in tokens], self._vocabulary
        if vocabulary is None:
            return " ".join(map(str, ids))
        if isinstance(vocabulary, list):
            return "".join(vocabulary[token] for token in ids if token < len(vocabulary)).strip()
        return vocabulary.decode(ids, skip_special_tokens=not special).strip()

    @functools.cached_property
    def _vocabulary(self) -> Any:
        if self._folder and (self._folder / _TOKENIZER).exists():
            from tokenizers import Tokenizer

            return Tokenizer.from_file(str(self._folder / _TOKENIZER))
        listed = self._folder and (self._folder / _TOKENS)
        return json.loads(listed.read_bytes()) if listed and listed.exists() else None
