"""The sections of a report. They stay dictionaries, as stored, because a job that ends early leaves keys out."""

from typing import Literal, TypedDict

from runner.codec import JsonObject
from runner.schema.examples import ExampleCounts

Weights = Literal["pretrained", "random", "partly random", "own"]


class ModelSection(TypedDict, total=False):
    source: str
    fingerprint: str
    # Of the reference, the baseline's model, the examples and the preprocessor, where the job has them.
    other_fingerprints: dict[str, str]
    task: str
    architecture: str
    parameters: int | None
    inputs: dict[str, list[int | None]]
    generates: bool
    # Under load: inference or generation.
    request: str
    weights: Weights
    examples: ExampleCounts
    # The adapter that was saved with the model, such as "lora, merged".
    adapter: str
    # The parts of its folder and of the examples that did not run, in words.
    left_out: list[str]
    # The user's examples whose answers changed most: each one's place, example, reference and answer.
    changed_examples: list[dict[str, str]]


class ExportSection(TypedDict, total=False):
    exporter: str
    cached: bool
    input_shapes: dict[str, list[int | None]]
    operators: dict[str, int]
    exported_operators: dict[str, int]


class SavedSection(TypedDict, total=False):
    folder: str | None
    code: str


class ProfileRow(TypedDict):
    name: str
    count: int
    ms: float
    share: float


class ProfileSection(TypedDict, total=False):
    kind: str
    of: str
    file: str
    rows: list[ProfileRow]


class BaselineSection(TypedDict, total=False):
    name: str
    python: str | None
    # The model that it ran, where that is not the job's.
    model: str | None
    versions: dict[str, str]
    version_differences: dict[str, dict[str, str | None]]
    ran: JsonObject
    rounds: int
    pairs: int


class LoadSection(TypedDict, total=False):
    # Simulated at each of several rates: the rate, and the p95 of response time, TTFT and TPOT in milliseconds.
    curve: list[list[float | None]]
    # Each rate that was really sent, and its p95.
    measured: list[list[float | None]]
    overloaded: bool
    # Whether real arrivals met the limits near the capacity.
    confirmed: bool
    # How long all its runs took.
    seconds: float


class StoredAnswer(TypedDict):
    """What `decide` said. It rests on limits and on rounds that the table does not hold, so it is kept in words."""

    sentence: str
    rivals: str
    doubts: list[str]
    # As flags, such as --max-p95-ms 50.
    limits: str
    chosen: bool
    # When the last job of the race ended. Later rows of the folder were no part of it.
    until: str


class RaceSection(TypedDict, total=False):
    """Of a candidate of `decide`."""

    # Why it was not chosen.
    dropped: str | None
    # For each of its rounds, the turn that it shared with other candidates, as SITTING:NUMBER.
    turns: list[str]
    # The job whose answers were checked for it, which ran the same files; and whether that was on every example.
    checked_with: str
    checked_all: bool
    # Only of the chosen candidate, or else the nearest.
    answer: StoredAnswer


class ImportedSection(TypedDict, total=False):
    """For a row from a file that is no job's report: the file's name, and the cells that have no other place."""

    source: str
    # Its whole path, where its rows can replace one another.
    file: str
    cells: JsonObject
    figures: JsonObject
