"""What a scenario is. Like a backend, it imports ML libraries only inside the methods that workers run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from runner.codec import JsonObject
from runner.models.checks.cases import Cases
from runner.models.tasks import find_task
from runner.pipeline.records import Answer
from runner.schema.examples import Decision, Grading
from runner.schema.groups import ScenarioOptions
from runner.status import Stage

if TYPE_CHECKING:
    import numpy as np

    from runner.backends.base import Backend, Call, Converts, Export, Session
    from runner.job.worker.files import Batches
    from runner.job.worker.setup import Setup
    from runner.machine.cores import Placement
    from runner.models.checks.answers import Comparison
    from runner.models.checks.quality import Grader
    from runner.models.model import Inputs, Model
    from runner.models.preprocessing import Preprocessing
    from runner.models.prompts import PromptFacts
    from runner.models.source import ModelSpec

_TIMED_BYTES = 4 * 2**20


@dataclass
class Check:
    """What the check of the answers has to go on."""

    session: Any
    # The calls that were timed.
    calls: Sequence[Call]
    # The inputs and the reference of each batch.
    cases: Iterable[tuple[dict[str, np.ndarray], dict[str, np.ndarray]]]
    task: str
    tolerance: float
    grading: Grading | None = None
    # The user's examples, in the order of the batches' rows.
    examples: Cases = field(default_factory=Cases)
    # Tells the parent that the worker is still alive.
    progress: Callable[[], object] = lambda: None


class AnsweredBatch(NamedTuple):
    inputs: dict[str, np.ndarray]
    reference: dict[str, np.ndarray]
    answers: Sequence[np.ndarray]
    # The runtime's names for the answers, if it has any.
    names: Sequence[str]


class Scenario(ABC):
    Options: ClassVar[type[ScenarioOptions]] = ScenarioOptions
    # Whether its inputs are prompts, and its exports those of a generator.
    generates: ClassVar[bool] = False
    # Whether a model that cannot be exported for any shape can be for the job's own.
    exports_exact_shapes: ClassVar[bool] = True
    # Whether the export is what is measured: it is then made for the job's shapes, and never comes from a cache.
    measures_export: ClassVar[bool] = False
    # Its own names for some of a job's stages.
    stages: ClassVar[dict[Stage, Stage]] = {}
    # Set in a worker that converts or loads the model.
    setup: Setup

    def __init__(self, options: Any) -> None:
        self.options = options
        # Set by `batches`, for the user's own examples.
        self.examples: Preprocessing | None = None
        # In a race: the folder of the reference's outputs that other jobs have computed.
        self.known_outputs: Path | None = None
        # Set by `calls`: which batch each timed call has.
        self.timed_numbers: Sequence[int] = ()

    @classmethod
    def of(cls, options: Any) -> Scenario:
        """A scenario may have a class for each value of an option."""
        return cls(options)

    @property
    def batch_size_varies(self) -> bool:
        """Whether calls may have more rows than the prepared batches."""
        return False

    def as_sent(self, prompts: PromptFacts) -> PromptFacts:
        """What an engine must be ready for, given the prepared prompts."""
        return prompts

    @property
    def dynamic(self) -> bool:
        """Whether one export or compilation must serve batches of different shapes."""
        return False

    def stage_name(self, stage: Stage) -> Stage:
        return self.stages.get(stage, stage)

    def timed_batches(self, spec: ModelSpec) -> int:
        """How many of its batches are timed."""
        return 32

    def choose_timed(self, sizes: Sequence[int], count: int, spec: ModelSpec) -> Sequence[int]:
        """Which batches are timed, given the bytes of each."""
        return range(count)

    def admit(self, backend: Backend) -> None:  # noqa: B027
        """Raises Unsupported if the backend cannot do this scenario."""

    def admit_subject(self, backend: Backend) -> None:  # noqa: B027
        """Like `admit`, for options that do not apply to the job's baseline."""

    def imports(self, backend: Backend) -> tuple[tuple[str, ...], ...]:
        return (backend.imports,)

    def reference_options(self) -> JsonObject:
        """The options beside the shapes that change the inputs or the reference."""
        return {}

    def export_options(self, backend: Backend) -> JsonObject:
        """What makes this scenario's export differ from that of a forward pass."""
        return {}

    @abstractmethod
    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        """The first batch. Raises Unsupported beyond the model's limits. The model may be a skeleton."""

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        yield self.inputs(model, spec)

    def save_examples(self, folder: Path) -> None:
        """Once `batches` has read them all."""
        assert self.examples is not None
        self.examples.save(folder)

    @abstractmethod
    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        """The right answers, from PyTorch eager in float32. Empty from the first unchecked batch on."""

    def right_answers(self, model: Model) -> Iterator[Answer]:
        """To the user's examples, once each batch has its reference. None, for a model that has only outputs."""
        return iter(())

    def generation_changes(self) -> JsonObject:
        """What its options change of the model's own generation config."""
        return {}

    def shipped_changes(self) -> JsonObject:
        """A greedy job does not search with the beams that the model was saved with, and nor does its folder."""
        return {"num_beams": 1} | self.generation_changes()

    def export(self, backend: Converts, model: Model, example: Inputs, folder: Path) -> Export:
        return backend.export(model, example, folder)

    def load(self, backend: Backend, spec: ModelSpec, export: Path | None, placement: Placement) -> Session:
        return backend.load(spec, export, placement)

    @abstractmethod
    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        """Raises Unsupported if the session cannot do this scenario."""

    def calls(
        self, session: Session, batches: Batches, spec: ModelSpec
    ) -> tuple[list[Call], list[dict[str, np.ndarray]]]:
        """The calls to time in turn, and the inputs of each."""
        # They all stay in memory, where they must not pass for the model's.
        sizes = batches.sizes()
        fitting = max(1, _TIMED_BYTES * len(sizes) // sum(sizes))
        self.timed_numbers = self.choose_timed(sizes, min(self.timed_batches(spec), fitting, len(sizes)), spec)
        timed = [batches[number] for number in self.timed_numbers]
        return [self.bind(session, batch) for batch in timed], timed

    def bind_again(self, session: Session, call: Call, inputs: dict[str, np.ndarray]) -> Call:
        """`call` anew, after the session has changed."""
        return self.bind(session, inputs)

    def details(self) -> JsonObject:
        """What it adds to the runtime's account of what really ran."""
        return {}

    def scores(self) -> dict[str, float]:
        """Metrics that the calls so far have shown."""
        return {}

    def check(self, check: Check) -> Comparison:
        from runner.models.checks.quality import named

        grader = make_grader(check.grading or Grading(check.task), check.examples)
        for inputs, reference, answers, names in self.answered(check):
            expected = list(reference.get("@names", reference))
            if (outputs := named(expected, answers, names)) is None:
                grader.tally.add(dict.fromkeys(expected, answers[0]), answers)  # It refuses their number.
            elif "@names" in reference:
                grader.grade(reference, outputs, inputs)
            else:
                grader.grade_made_up(reference, outputs)
        return grader.result(check.tolerance)

    def answered(self, check: Check) -> Iterator[AnsweredBatch]:
        timed = dict(zip(self.timed_numbers, check.calls, strict=False))
        for number, (inputs, reference) in enumerate(check.cases):
            call = timed.get(number) or self.bind(check.session, inputs)
            yield AnsweredBatch(inputs, reference, call.answers(), call.names)


def make_grader(grading: Grading, examples: Cases | None = None) -> Grader:
    from runner.models.checks.quality import Grader

    return Grader(grading, find_task(grading.task).decisions if grading.decision == Decision.TOP else (), examples)
