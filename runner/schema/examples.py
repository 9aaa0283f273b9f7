"""What the parent and a worker tell each other about the user's examples."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import NotRequired, TypedDict

from runner.pipeline.records import Layout
from runner.pipeline.settings import DecoderSettings
from runner.schema.option import option


@dataclass(unsafe_hash=True)
class Columns:
    text: str | None = option(None, "The column of `inputs` that holds the text; null finds it by its name.")
    text_pair: str | None = option(None, "The column of a pair's second text, such as a passage; none uses no pair.")
    label: str | None = option(
        None, "The column of labels; none uses no labels. Join a column for each label with +, as in joy+anger."
    )
    file: str | None = option(None, "The column that names an image or audio file; none uses no files.")


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Example:
    # Where it stands, for messages.
    place: str
    # Beside an audio file, its transcript.
    text: str | None = None
    pair: str | None = None
    image: Path | None = None
    # Several labels are a JSON list.
    label: str | None = None
    audio: Path | None = None
    messages: list[Message] | None = None
    # query or passage, for one text of a pair that is embedded on its own.
    role: str | None = None
    # The texts that count as a right answer, to a question or to a prompt.
    answers: list[str] | None = None
    # Set where the table holds the bytes of the image or audio. Its path then names a file that is yet to be written.
    content: bytes | None = field(default=None, repr=False)


class ExampleOptions(TypedDict):
    path: str
    max_examples: int | None
    own_lengths: bool | None
    chat_template: NotRequired[str]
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
    # Of audio: the seconds that longer files were cut to.
    seconds: float
    # How many went through the chat template.
    chats: int


class Decision(StrEnum):
    """What `agreement` compares. docs/inputs.md defines each."""

    TOP = auto()
    LABEL_SET = auto()
    NEIGHBOURS = auto()
    ORDER = auto()
    SPAN = auto()
    TRANSCRIPT = auto()


@dataclass(frozen=True)
class Grading:
    """What a worker must know of a model in order to judge its answers."""

    task: str
    decision: Decision = Decision.TOP
    decoder: DecoderSettings = field(default_factory=DecoderSettings)


@dataclass
class Case:
    """One record: where it came from, how it lies in the batches' rows, and its label if it has one."""

    place: str = ""
    preview: str = ""
    classes: list[int] | None = None
    relevance: float | None = None
    transcript: str | None = None
    answers: list[str] | None = None
    # Rows that share a query share this number.
    query: int | None = None
    # For an embedder's pairs: whether it is a passage and, for a query, the row and relevance of each of its passages.
    is_passage: bool = False
    passages: list[tuple[int, float]] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout)


@dataclass(frozen=True)
class ChangedExample:
    place: str
    example: str
    reference: str
    answer: str
