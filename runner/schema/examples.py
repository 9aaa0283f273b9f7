"""What the parent and a worker tell each other about the user's examples."""

from typing import NotRequired, TypedDict


class ExampleOptions(TypedDict):
    path: str
    max_examples: int | None
    own_lengths: bool | None
    # The file in which the parent has left the chosen examples, in the order in which they are used.
    chosen: NotRequired[str]


class ExampleCounts(TypedDict, total=False):
    count: int
    labelled: int
    ignored_labels: int
    truncated: int
    # In tokens.
    shortest: int
    longest: int
