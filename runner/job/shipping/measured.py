"""Requests to the process that was timed. Its own session takes the runtime's place in a folder's pipeline."""

from dataclasses import dataclass
from pathlib import Path

from runner.codec import JsonObject
from runner.errors import JobError
from runner.job.scenarios.pipeline import SessionRuntime
from runner.machine.processes.requests import Request, WorkerState
from runner.pipeline import self_check
from runner.pipeline.generation import Generates
from runner.pipeline.libraries import import_as_required
from runner.pipeline.pipeline import Pipeline
from runner.pipeline.records import InputError
from runner.pipeline.settings import Settings


@dataclass(frozen=True)
class ExpectOutputs(Request[self_check.Expected]):
    folder: Path
    tolerance: float

    def run(self, worker: WorkerState) -> self_check.Expected:
        return self_check.expect(self.folder, _pipeline(worker, self.folder), self.tolerance)


@dataclass(frozen=True)
class AnswerRecords(Request[list[JsonObject]]):
    folder: Path
    records: list[JsonObject]
    max_new_tokens: int | None

    def run(self, worker: WorkerState) -> list[JsonObject]:
        pipeline, answers = _pipeline(worker, self.folder), []
        generated = pipeline.generate_many(self.records, self.max_new_tokens)
        for answer in generated if pipeline.settings.generation else pipeline.answers(self.records):
            if isinstance(answer, InputError):
                raise JobError(f"An example has no answer: {answer}")
            answers.append(answer)
            worker.progress()
        return answers


def _pipeline(worker: WorkerState, folder: Path) -> Pipeline:
    import_as_required(folder)
    settings, session = Settings.load(folder), worker.kept.session
    if settings.generation is None:
        exact = getattr(worker.kept.scenario, "exact", None)
        return Pipeline(folder, settings, SessionRuntime(session, settings.runtime.streams), exact)
    if not isinstance(runtime := getattr(session, "runtime", None), Generates):
        raise JobError("Its backend's session has no `runtime` that generates. See docs/architecture.md.")
    return Pipeline(folder, settings, runtime)
