"""What the parent and a worker tell each other about the user's examples."""

from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict


@dataclass(frozen=True)
class Example:
    # Where it stands, for messages.
    place: str
    text: str | None = None
    pair: str | None = None
    image: Path | None = None
    label: str | None = None


class ExampleOptions(TypedDict):
    path: str
    max_examples: int | None
    own_lengths: bool | None
    # A file from the parent, with one Example as JSON on each line, in the order in which they are used.
    chosen: NotRequired[str]


class ExampleCounts(TypedDict, total=False):
    count: int
    labelled: int
    ignored_labels: int
    truncated: int
    # In tokens.
    shortest: int
    longest: int
