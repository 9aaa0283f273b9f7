"""The sections of a report. They stay dictionaries, as stored, because a job that ends early leaves keys out."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from runner.codec import JsonObject
from runner.results.limits import Limits, Miss
from runner.results.stats.estimate import Estimate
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
    curve: list[Annotated[list[float | None], Meta(min_length=4, max_length=4)]]
    # Each rate that was really sent, and its p95.
    measured: list[Annotated[list[float | None], Meta(min_length=2, max_length=2)]]
    overloaded: bool
    # Whether real arrivals met the limits near the capacity.
    confirmed: bool
    # The capacity's interval without the allowance for drift. Rows are ranked by it.
    while_measured: Annotated[list[float], Meta(min_length=2, max_length=2)]
    # How long all its runs took.
    seconds: float


class Outcome(StrEnum):
    CHOSEN = auto()
    TIED = auto()
    SLOWER = auto()
    # It misses a limit, gives wrong answers, or only simulates its quantisation.
    MISSES = auto()
    # Its row says why: by its status, or because it was disturbed.
    UNTIMED = auto()


@dataclass(frozen=True)
class Result:
    """How one candidate fared in a verdict."""

    outcome: Outcome
    # Over that of the chosen candidate, or else of the nearest.
    speed: Estimate | None = None
    misses: list[Miss] = field(default_factory=list)


@dataclass(frozen=True)
class StoredVerdict:
    """What `decide` found. It rests on limits and on rounds that no row holds."""

    limits: Limits
    # By job.
    results: dict[str, Result]
    # False where no candidate could be timed, so that this is not in the report of the best one.
    has_a_best: bool
    confirmed: bool
    out_of_time: bool
    # When the last job of the race ended. Later rows of the folder were no part of it.
    until: str


class WordedAnswer(TypedDict):
    """What `decide` said, in the words that earlier releases stored."""

    sentence: str
    rivals: str
    doubts: list[str]
    # As flags, such as --max-p95-ms 50.
    limits: str
    chosen: bool
    until: str


class RaceSection(TypedDict, total=False):
    """Of a candidate of `decide`."""

    # For each of its rounds, the turn that it shared with other candidates, as SITTING:NUMBER.
    turns: list[str]
    # The job whose answers were checked for it, which ran the same files; and whether that was on every example.
    checked_with: str
    checked_all: bool
    result: Result
    # Only of the chosen candidate, or else the nearest.
    verdict: StoredVerdict
    # Earlier releases stored these in place of `result` and `verdict`.
    dropped: str | None
    answer: WordedAnswer


class ImportedSection(TypedDict, total=False):
    """For a row from a file that is no job's report: the file's name, and the cells that have no other place."""

    source: str
    # Its whole path, where its rows can replace one another.
    file: str
    cells: JsonObject
    figures: JsonObject
