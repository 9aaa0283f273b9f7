"""Which columns of a file hold an example's text, its second text, its label and its image or audio."""

import functools
import itertools
from dataclasses import dataclass

from runner.errors import UsageError
from runner.models.data.tables import column_name
from runner.schema.examples import Columns

# The value of a `columns.*` key that turns its column off.
OFF = "none"

_TEXTS = ("text", "sentence", "prompt", "question", "query", "transcript", "transcription")
_PASSAGES = ("context", "passage", "document", "doc", "paragraph", "positive", "sentence", "text")
_PAIRS = (
    ("premise", "hypothesis"),
    ("anchor", "positive"),
    *itertools.product(("question", "query"), _PASSAGES),
    *(
        (stem + first, stem + second)
        for stem in ("sentence", "text", "question")
        for first, second in (("1", "2"), ("_1", "_2"), ("_a", "_b"))
    ),
)
_LABELS = ("label", "labels", "relevance")
_ANSWERS = ("answers", "answer")
_MESSAGES = ("messages", "conversations", "conversation")
_FILES = (
    "audio",
    "image",
    "img",
    "file_name",
    "filename",
    "file",
    "path",
    "audio_path",
    "audio_filepath",
    "image_path",
)


class Ambiguous(UsageError):
    pass


@dataclass(frozen=True)
class Roles:
    """Column names, as `column_name` spells them."""

    text: str | None = None
    pair: str | None = None
    # Several, where each label has a column of its own.
    labels: tuple[str, ...] = ()
    messages: str | None = None
    file: str | None = None
    # Without labels: the texts that are right answers.
    answers: str | None = None


@functools.lru_cache(256)
def find_roles(names: tuple[str, ...], asked: Columns) -> Roles:
    """Raises Ambiguous if the names fit several pairs."""

    def choose(given: str | None, common_names: tuple[str, ...]) -> str | None:
        return next((name for name in (common_names if given is None else [column_name(given)]) if name in names), None)

    pair = choose(asked.text_pair, ("text_pair",))
    pairs = [both for both in _PAIRS if set(both) <= set(names) and pair in (None, both[1])]
    text = choose(asked.text, tuple(name for name in _TEXTS if name != pair))
    if pairs and asked.text is None and (pair or asked.text_pair is None):
        if len(pairs) > 1:
            listed = " or ".join(" + ".join(both) for both in pairs)
            raise Ambiguous(f"its pair could be {listed}. Choose with columns.text=NAME columns.text_pair=NAME.")
        text, pair = pairs[0]
    labels = [choose(asked.label, _LABELS)]
    if asked.label and not labels[0]:
        labels = [choose(part, ()) for part in asked.label.split("+")]
    messages = choose(None, _MESSAGES) if asked.text is None else None
    unused = tuple(name for name in _ANSWERS if name not in (text, pair))
    answers = None if asked.label or labels[0] else choose(None, unused)
    return Roles(text, pair, tuple(filter(None, labels)), messages, choose(asked.file, _FILES), answers)


def known_columns(names: list[str], asked: Columns) -> list[str]:
    """Those that have a role. Empty unless they could make an example, so a line that has any may be the header."""
    try:
        roles = find_roles(tuple(names), asked)
    except Ambiguous:
        return names
    if not (roles.text or roles.messages or roles.file):
        return []
    return list(filter(None, (roles.text, roles.pair, *roles.labels, roles.messages, roles.file)))


def missing_columns(names: list[str], asked: Columns) -> list[str]:
    """Each `columns.KEY=NAME` whose name is not among `names`."""
    return [
        f"columns.{key}={given}"
        for key, given in vars(asked).items()
        if given is not None
        and column_name(given) not in (OFF, *names)
        and not (key == "label" and all(column_name(part) in names for part in given.split("+")))
    ]
