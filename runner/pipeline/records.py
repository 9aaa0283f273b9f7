"""What goes into the pipeline, what passes between its parts, and its errors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

# Both are JSON objects, such as {"text": "a fine film"} and {"label": "POSITIVE", "score": 0.99}.
Record = Mapping[str, Any]
Answer = dict[str, Any]
Arrays = dict[str, "np.ndarray"]

MAX_CHARACTERS = 1_000_000
# What an encoder-decoder's decoder starts from. Its presence marks a prompt as an encoder's.
DECODER_START = "decoder_input_ids"


class InputError(ValueError):
    """One record cannot be answered. The others can."""


class ModelError(RuntimeError):
    """The model cannot answer here as it was measured."""


@dataclass(frozen=True)
class Window:
    """What the decoder must know of one row of a batch."""

    # The number of positions that are not padding, where the reader knows it.
    length: int | None = None
    padded_left: bool = False
    # The characters that each position stands for. None for special tokens, and for those of a question.
    offsets: list[tuple[int, int] | None] = field(default_factory=list)
    # For filling masks.
    ids: list[int] = field(default_factory=list)
    # The shares at the start and the end of a recording's window that the windows beside it answer for.
    margins: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Layout:
    """How one record lies in the rows that it was read into."""

    windows: list[Window] = field(default_factory=lambda: [Window()])
    # What the offsets point into.
    text: str = ""
    truncated: bool = False


@dataclass(frozen=True)
class Item:
    """A record as the model takes it. Each row is a batch of one; a long text or recording has several."""

    rows: list[Arrays]
    layout: Layout = field(default_factory=Layout)


def check_fields(record: object, known: Collection[str]) -> None:
    if not isinstance(record, Mapping):
        raise InputError(f'it is not a JSON object. Write it as {{"{next(iter(known))}": …}}.')
    if unknown := [str(name) for name in record if name not in known]:
        raise InputError(f"this model has no use for {', '.join(unknown)}. Remove that; it takes {', '.join(known)}.")


def text_field(record: Record, name: str) -> str:
    if name not in record:
        raise InputError(f"it has no {name}. Add one.")
    if not isinstance(text := record[name], str):
        raise InputError(f"its {name} is {'null' if text is None else 'not a string'}. Give a string.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"its {name} is longer than the limit of {MAX_CHARACTERS:,} characters. Split it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"its {name} holds half of a character, or is not UTF-8. Mend it.") from None
    return text


def chat_field(record: Record) -> list[dict[str, str]]:
    messages = record["messages"]
    if not (isinstance(messages, list) and messages and all(isinstance(message, Mapping) for message in messages)):
        raise InputError('its messages are not a list such as [{"role": "user", "content": "…"}]. Give one.')
    if record.keys() & {"text", "text_pair", "prompt"}:
        raise InputError("it has both messages and a text. Give one of them.")
    for message in messages:
        check_fields(message, ("role", "content"))
    return [{name: text_field(message, name) for name in ("role", "content")} for message in messages]
