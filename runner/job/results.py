"""What each step of a job returns. Later steps and the report read these values, and change none."""

from dataclasses import dataclass, field

from runner.codec import JsonObject
from runner.job.cache import Entry
from runner.job.job import Variant
from runner.job.methods.load import LoadResult
from runner.job.worker.checking import Inspection
from runner.job.worker.convert import Conversion, Converted
from runner.job.worker.prepare import ModelFacts
from runner.job.worker.setup import Redo
from runner.job.worker.timing import Loaded, Usage
from runner.machine.cores import Placement
from runner.models.checks.answers import Comparison
from runner.models.source import GRAPHS, ModelSpec
from runner.results.sections import BaselineSection, ProfileSection, SavedSection, Weights
from runner.results.stats.samples import Samples
from runner.results.warnings import JobWarning
from runner.schema.machine import MachineInfo


@dataclass(frozen=True)
class Fingerprints:
    model: str
    # Of whatever else the result rests on: the reference, the baseline's model, the examples and the preprocessor.
    others: dict[str, str]


@dataclass(frozen=True)
class Prepared:
    placement: Placement
    # The folder of the inputs and the reference's answers. The facts describe the job's original model.
    entry: Entry[ModelFacts]


@dataclass(frozen=True)
class Built:
    """A variant that is ready to load. A `dtype` of `auto` has been replaced by a real one."""

    variant: Variant
    spec: ModelSpec
    # One for each rank.
    places: list[Placement]
    # What converting gave, then what optimising or quantising made of that. A backend may do both, one or neither.
    stages: list[Entry[Converted]] = field(default_factory=list)
    is_refined: bool = False
    size_bytes: int = 0
    # The request of the first stage, which a profile runs again.
    first_request: Conversion | None = None
    redo: Redo | None = None

    @property
    def files(self) -> Entry[Converted] | None:
        return self.stages[-1] if self.stages else None

    @property
    def fixed_batch_size(self) -> int | None:
        taken = self.files.facts.export.input_shapes if self.files else {}
        return next((shape[0] for shape in taken.values() if shape), None)


@dataclass(frozen=True)
class Rank:
    node: str | None
    loaded: Loaded
    usage: Usage


@dataclass(frozen=True)
class Pairing:
    baseline: BaselineSection = field(default_factory=BaselineSection)
    # Why the job was timed alone, although it has a baseline.
    obstacle: JobWarning | None = None


@dataclass(frozen=True)
class Measured:
    samples: Samples
    # As they were after the last round.
    ranks: list[Rank]
    device_bytes: int
    # What the machine did meanwhile.
    machine: MachineInfo
    warnings: list[JobWarning]
    disturbed: bool = False
    load: LoadResult | None = None


@dataclass(frozen=True)
class Checked:
    # One for each rank.
    inspections: list[Inspection]
    # None where there is no reference to compare with.
    answers: Comparison | None = None
    baseline_answers: Comparison | None = None
    # Between the job's answers and those of a `baseline_model`.
    difference: Comparison | None = None
    under_load: Comparison | None = None


@dataclass(frozen=True)
class Artifacts:
    saved: SavedSection = field(default_factory=SavedSection)
    profile: ProfileSection = field(default_factory=ProfileSection)
    warnings: list[JobWarning] = field(default_factory=list)


@dataclass(frozen=True)
class Results:
    """A step that the job did not get through has None."""

    versions: dict[str, str] = field(default_factory=dict)
    fingerprints: Fingerprints | None = None
    prepared: Prepared | None = None
    built: Built | None = None
    loaded: Loaded | None = None
    pairing: Pairing = field(default_factory=Pairing)
    # These three come together, so that a job which fails late shows no figures.
    measured: Measured | None = None
    checked: Checked | None = None
    artifacts: Artifacts = field(default_factory=Artifacts)


def what_ran(built: Built, loaded: Loaded, inspected: JsonObject | None = None) -> JsonObject:
    """The report's `ran`. What the runtime says wins over what its files say."""
    ran: JsonObject = {}
    if built.files:
        first, last = built.stages[0].facts.export, built.files.facts.export
        ran = {key: value for key, value in first.details.items() if key in ("failed_exporters", "first_token_layers")}
        ran = {"weights_dtype": last.weights_dtype, **ran, **last.details}
    runtime = loaded.runtime
    ran |= {"device": runtime.device, "dtype": runtime.dtype, "threads": runtime.threads}
    return ran | {
        "inter_op_threads": runtime.inter_op_threads,
        "cores": loaded.cores,
        **runtime.details,
        **(inspected or {}),
    }


def weights_kind(spec: ModelSpec, facts: ModelFacts) -> Weights:
    if spec.no_weights or spec.source.kind == "builtin":
        return "random"
    if spec.source.kind in ("function", *GRAPHS):
        return "own"
    return "partly random" if facts.random_parameters else "pretrained"
