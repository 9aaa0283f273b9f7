"""Requests that check: whether a backend can run here and, after the last round, what ran and what it answered."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from runner.backends import make_backend
from runner.backends.base import Inspects, ShowsGraph
from runner.codec import JsonObject
from runner.job.scenarios.base import Check
from runner.job.scenarios.pipeline import output_names
from runner.job.worker.files import INPUTS, REFERENCE, Batches, BatchWriter
from runner.job.worker.timing import LoadedModel
from runner.machine.cores import Placement
from runner.machine.gpus import cuda_uuids
from runner.machine.processes.requests import Imports, Request, WorkerState
from runner.models.checks.answers import Comparison
from runner.models.checks.cases import Cases
from runner.models.checks.difference import TOKENS
from runner.models.checks.quality import named, real_part
from runner.models.tasks import find_task
from runner.pipeline.records import Arrays
from runner.schema.examples import Grading
from runner.schema.groups import BackendOptions

# A baseline is checked on no more than about this many.
_FIRST_ROWS = 64
_MOST_ANSWER_BYTES = 128 * 2**20


@dataclass(frozen=True)
class CheckBackend(Request[None]):
    backend: BackendOptions
    placement: Placement

    @property
    def imports(self) -> Imports:
        return (make_backend(self.backend).imports,)

    @property
    def forkable(self) -> bool:
        return make_backend(self.backend).forkable

    def run(self, worker: WorkerState) -> None:
        # Until the checkpoint is known, `auto` stands for what it falls back to.
        options = replace(self.backend, dtype="float32") if self.backend.dtype == "auto" else self.backend
        make_backend(options).check(self.placement)


@dataclass(frozen=True)
class ListGpus(Request[list[str]]):
    def run(self, worker: WorkerState) -> list[str]:
        return cuda_uuids()


@dataclass(frozen=True)
class Inspection:
    # More of what really ran, and the metrics that the scenario found in its calls.
    details: JsonObject
    scores: dict[str, float]


@dataclass(frozen=True)
class Inspect(Request[Inspection]):
    # Whether there is memory for a second copy of the model.
    copy_fits: bool

    def run(self, worker: WorkerState) -> Inspection:
        model: LoadedModel = worker.kept
        session, details = model.session, {}
        if isinstance(session, Inspects) and (self.copy_fits or not getattr(session, "inspects_a_copy", False)):
            details = session.inspect(model.rotation.calls[0])
        return Inspection(details, model.scenario.scores())


@dataclass(frozen=True)
class WriteGraph(Request[None]):
    folder: Path

    def run(self, worker: WorkerState) -> None:
        if isinstance(session := worker.kept.session, ShowsGraph):
            self.folder.mkdir(parents=True, exist_ok=True)
            session.write_graph(self.folder)


@dataclass(frozen=True)
class CheckAnswers(Request[Comparison]):
    tolerance: float
    grading: Grading | None = None
    # Whether to judge the user's examples one by one. The baseline need only be right on the first batches.
    by_example: bool = True

    def run(self, worker: WorkerState) -> Comparison:
        model: LoadedModel = worker.kept
        prepared, task = model.scenario.setup.prepared, model.scenario.setup.task
        first = max(2, min(len(model.batches), _FIRST_ROWS // model.scenario.setup.spec.shapes.batch_size))

        def cases() -> Iterator[tuple[Arrays, Arrays]]:
            stored = zip(Batches(prepared / INPUTS), Batches(prepared / REFERENCE), strict=False)
            for case in itertools.islice(stored, None if self.by_example else first):
                yield case
                worker.progress()

        check = Check(model.session, model.rotation.calls, cases(), task, self.tolerance, self.grading)
        examples = Cases(prepared if self.by_example else None)
        return model.scenario.check(replace(check, examples=examples, progress=worker.progress))


@dataclass(frozen=True)
class NameOutputs(Request[list[str]]):
    def run(self, worker: WorkerState) -> list[str]:
        return output_names(worker.kept.rotation.calls[0], worker.kept.scenario.setup.task)


@dataclass(frozen=True)
class WriteAnswers(Request[None]):
    """Writes the model's outputs to `file`, to be compared with another model's."""

    file: Path

    def run(self, worker: WorkerState) -> None:
        model: LoadedModel = worker.kept
        setup = model.scenario.setup
        inputs, stored = Batches(setup.prepared / INPUTS), setup.prepared / REFERENCE
        references, wanted = Batches(stored) if stored.exists() else (), find_task(setup.task).outputs
        calls, size = dict(zip(model.scenario.timed_numbers, model.rotation.calls, strict=False)), 0
        with BatchWriter(self.file) as written:
            # Generating takes long, so only as many prompts are answered as were timed.
            for index in range(len(model.batches) if model.scenario.generates else len(inputs)):
                call = calls.get(index) or model.scenario.bind(model.session, inputs[index])
                answers = call.answers()
                if wanted and (found := named(wanted, answers, call.names)) and len(found) == len(wanted):
                    answers = [found[name] for name in wanted]
                names = wanted if len(wanted) == len(answers) else [f"number {n + 1}" for n in range(len(answers))]
                outputs = dict(zip([TOKENS] if model.scenario.generates else names, answers, strict=True))
                if index < len(references) and (counted := references[index].get("@counted")) is not None:
                    outputs = real_part(outputs, inputs[index], counted)
                written.add(outputs)
                worker.progress()
                size += sum(array.nbytes for array in outputs.values())
                if size > _MOST_ANSWER_BYTES:
                    return
