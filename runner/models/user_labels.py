"""The labels in the user's file, as the model's own classes or as numbers."""

import contextlib
import json
import math
import re
import unicodedata

from runner.errors import JobError, suggest
from runner.schema.examples import Example

_WORDS = {"true": 1.0, "yes": 1.0, "relevant": 1.0, "false": 0.0, "no": 0.0, "irrelevant": 0.0}


class Classes:
    def __init__(self, names: list[str]) -> None:
        """A whole name wins over one of ImageNet's synonyms, and both over an index, as a class may be called 5."""
        self._names = names
        self._numbers = {str(number): number for number in range(len(names))}
        self._numbers |= {_plain(part): number for number, name in enumerate(names) for part in name.split(",")}
        self._numbers |= {_plain(name): number for number, name in enumerate(names)}

    def one(self, example: Example) -> list[int] | None:
        if example.label is None:
            return None
        parts = _parts(example.label)
        is_list_of_one = len(parts) == 1 and _plain(example.label) not in self._numbers
        return [self._number(parts[0] if is_list_of_one else example.label, example)]

    def several(self, example: Example) -> list[int] | None:
        """From names or indices in a list, or from a 0 or 1 for each class."""
        if example.label is None:
            return None
        parts = [example.label] if _plain(example.label) in self._numbers else _parts(example.label)
        if len(parts) == len(self._names) and {relevance(part) for part in parts} <= {0, 1}:
            return [number for number, part in enumerate(parts) if relevance(part)]
        return sorted({self._number(part, example) for part in parts})

    def _number(self, label: str, example: Example) -> int:
        name, names = _plain(label), self._names
        # A spreadsheet writes 1 as 1.0, or as 1,0.
        if whole := re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", name):
            name = whole[1]
        if name not in self._numbers:
            choices = suggest(label, names) if len(names) <= 20 else f"It has {names[0]}, {names[1]} and more."
            raise JobError(
                f"{example.place}: the model has no label {label!r}. {choices} Or use 0 to {len(names) - 1}, or run "
                "without labels by columns.label=none."
            )
        return self._numbers[name]


def relevance(label: str | None) -> float | None:
    """None for a label that is no number."""
    with contextlib.suppress(ValueError):
        if label and math.isfinite(number := float(_WORDS.get(label.lower(), label.replace(",", ".")))):
            return number
    return None


def answers_in(label: str | None) -> list[str] | None:
    """One right answer, or a JSON list of them."""
    with contextlib.suppress(ValueError, RecursionError):
        if label and isinstance(items := json.loads(label), list):
            return list(map(str, items)) or None
    return [label] if label else None


def _parts(label: str) -> list[str]:
    """Of a JSON list, or of what Python, numpy or a person writes: ['a', 'b'], [0 1 0] or a; b."""
    with contextlib.suppress(ValueError):
        if isinstance(items := json.loads(label), list):
            return list(map(str, items))
    inner = label.strip("[](){} ")
    parts = re.split(r"[,;|]|(?<=['\"])\s+(?=['\"])" if re.search(r"[^\d.\s]", inner) else r"\s+", inner)
    return list(filter(None, (part.strip("'\" ") for part in parts)))


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
