"""Requests to a replica under load: get ready, answer one run's traffic, and hand over the answers."""

import math
import threading
import time
from array import array
from dataclasses import dataclass

from runner.backends.base import Steps
from runner.errors import JobError
from runner.job.worker.answering import Answerer, Examples, Forward, Generate
from runner.job.worker.files import INPUTS, REFERENCE, Batches
from runner.job.worker.queues import Batch, ClosedLoop, ClosedQueue, OpenLoop, OpenQueue, Queue, QueueSettings
from runner.job.worker.timing import LoadedModel, Usage
from runner.machine import memory
from runner.machine.processes.failures import describe_failure
from runner.machine.processes.requests import Imports, Request, WorkerState
from runner.machine.waiting import CoreTimer
from runner.models.checks.answers import Comparison
from runner.models.checks.continuations import Generated
from runner.models.checks.under_load import compare_with_reference
from runner.models.source import ModelSpec
from runner.status import Status

_MOST_YIELD_S = 0.02
# What is noted of each request, in the order of `Served.records`. Beside `number`, these are fields of LoadRun.
FIELDS = ("number", "due_s", "start_s", "first_token_s", "end_s", "lag_s", "new_tokens", "batch_size", "example")


@dataclass(frozen=True)
class WeighImports(Request[int]):
    """The memory that a worker holds before it loads a model."""

    groups: list[list[str]]
    can_fork: bool

    @property
    def imports(self) -> Imports:
        return tuple(map(tuple, self.groups))

    @property
    def forkable(self) -> bool:
        return self.can_fork

    def run(self, worker: WorkerState) -> int:
        worker.touch_libraries()
        return memory.resident_bytes()


@dataclass(frozen=True)
class GetReady(Request[None]):
    # The model whose preprocessor runs for each request, if one does.
    source: ModelSpec | None
    # Zero for requests that do not generate.
    new_tokens: int
    threads: int
    batch_sizes: list[int]

    def run(self, worker: WorkerState) -> None:
        model: LoadedModel = worker.kept
        if self.source:
            import torch

            torch.set_num_threads(self.threads)
        examples = Examples(Batches(model.scenario.setup.prepared / INPUTS), self.source, self.new_tokens)
        if self.new_tokens:
            model.answerer = Generate(model.session, examples, self.new_tokens)
        else:
            model.answerer = Forward(model.session, examples)
        for size in self.batch_sizes:
            model.answerer.answer([number % examples.count for number in range(size)])
            worker.progress()
        model.compiled_more()


@dataclass(frozen=True)
class Served:
    records: list[float]
    # How many requests failed, and why the first did.
    errors: int
    error: str | None
    wait_share: float | None
    compiled: bool
    usage: Usage


@dataclass(frozen=True)
class Answer(Request[Served]):
    settings: QueueSettings
    first_example: int
    # One of these is set.
    open_loop: OpenLoop | None = None
    closed_loop: ClosedLoop | None = None
    timed = True

    def run(self, worker: WorkerState) -> Served:
        model: LoadedModel = worker.kept
        queue: Queue
        if self.open_loop:
            queue = OpenQueue(self.open_loop, self.settings, worker.progress)
        else:
            assert self.closed_loop is not None
            queue = ClosedQueue(self.closed_loop, self.settings, worker.progress)
        run = _Run(queue, model.answerer, self.first_example)
        threads = [threading.Thread(target=run.work, daemon=True) for _ in range(self.settings.threads - 1)]
        if isinstance(model.session, Steps):
            model.session.before_each_step(run.let_requests_in)
        timer = CoreTimer(model.cores, model.servers or ())
        for thread in threads:
            thread.start()
        run.work()
        for thread in threads:
            thread.join()
        queue.close()
        if run.fault:
            raise run.fault
        wait_share = None if model.servers == [] else timer.stop().wait_share
        return Served(run.records.tolist(), run.errors, run.error, wait_share, model.compiled_more(), model.usage())


class _Run:
    def __init__(self, queue: Queue, answerer: Answerer, first_example: int) -> None:
        self._queue, self._answerer, self._first_example = queue, answerer, first_example
        self.records, self.errors, self._noting = array("d"), 0, threading.Lock()
        self.error: str | None = None
        # What ends the job, and not only one request.
        self.fault: BaseException | None = None

    def work(self) -> None:
        free_s = 0.0
        try:
            while batch := self._queue.take():
                free_s = self._answer(batch, max(free_s, batch.ready_s))
        except BaseException as error:
            self.fault = self.fault or error
            self._queue.stop()

    def let_requests_in(self) -> None:
        deadline = time.perf_counter() + _MOST_YIELD_S
        while (self._queue.has_due() or self._answerer.preparing) and time.perf_counter() < deadline:
            time.sleep(0.0001)

    def _answer(self, batch: Batch, could_start_s: float) -> float:
        """Returns when it ended."""
        queue, size, count = self._queue, len(batch.due_s), self._answerer.count
        examples = [(self._first_example + batch.first + row) % count for row in range(size)]
        first_s, tokens, start_s = math.nan, None, queue.now()
        try:
            answer = self._answerer.answer(examples)
            free_s = end_s = queue.now()
            if (tokens := self._answerer.finish(answer)) and tokens.marks:
                first_s, end_s = tokens.marks[0] - queue.start, tokens.marks[-1] - queue.start
        except Exception as error:
            self._note_failure(error, size)
            free_s, end_s = queue.now(), math.nan
        queue.done(batch, free_s)
        for row, due_s in enumerate(batch.due_s):
            times = (due_s, start_s, first_s, end_s, start_s - could_start_s)
            self.records.fromlist(
                [batch.first + row, *times, tokens.counts[row] if tokens else math.nan, size, examples[row]]
            )
        return free_s

    def _note_failure(self, error: Exception, requests: int) -> None:
        with self._noting:
            if self.error is None or (isinstance(error, JobError) and error.status == Status.CRASHED):
                if (failure := describe_failure(error)).status in (Status.CRASHED, Status.OOM, Status.UNSUPPORTED):
                    raise error
                self.error = failure.message
            self.errors += requests


@dataclass(frozen=True)
class CheckKeptAnswers(Request[Comparison]):
    # The outputs whose top class counts, each with its axis.
    decisions: list[tuple[str, int]]
    tolerance: float

    def run(self, worker: WorkerState) -> Comparison:
        references = Batches(worker.kept.scenario.setup.prepared / REFERENCE)
        return compare_with_reference(worker.kept.answerer.kept, references, self.decisions, self.tolerance)


@dataclass(frozen=True)
class HandOverTexts(Request[list[Generated]]):
    def run(self, worker: WorkerState) -> list[Generated]:
        return worker.kept.answerer.kept
