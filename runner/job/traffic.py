"""The third step of a job under load: its replicas get ready, and runner.job.methods.load sends them requests."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from runner.backends import make_backend
from runner.errors import JobError
from runner.job import identify
from runner.job.context import Context
from runner.job.methods.load import LoadResult, LoadTrial, batch_sizes, under_load
from runner.job.model_process import ModelProcess
from runner.job.prepare import with_examples
from runner.job.worker.queues import Batching, ClosedLoop, OpenLoop, QueueSettings, reset_queue, stopped_at
from runner.job.worker.serving import FIELDS, Answer, GetReady, Served
from runner.job.worker.timing import KEEPS_COMPILING
from runner.machine.clock import RoundPlan
from runner.models.data.arrivals import read_arrivals
from runner.results.stats.samples import LoadRun
from runner.schema.groups import MAX_SECONDS
from runner.schema.load import MAX_IN_FLIGHT, LoadOptions

# The baseline is timed for this long between two runs, while that takes at most this share of the job's time.
_BASELINE_S, _BASELINE_SHARE = 0.3, 0.15
_TRIES = 4


def send_traffic(
    context: Context, generator: "QueueLoadGenerator", baseline: ModelProcess | None, between_runs: Callable[[], None]
) -> tuple[LoadResult, list[float]]:
    """Also returns the baseline's times for its first example, which show how fast the machine was meanwhile."""
    options, began = context.job.traffic, time.monotonic()
    assert options is not None
    baseline_s: list[float] = []
    spent_s = 0.0

    def between() -> None:
        nonlocal spent_s
        start = time.monotonic()
        if baseline and spent_s <= _BASELINE_SHARE * (start - began):
            while time.monotonic() < start + min(_BASELINE_S, options.duration / 20) or not baseline_s:
                baseline_s.extend(baseline.run_round(RoundPlan(1, 0)).seconds)
            spent_s += time.monotonic() - start
        between_runs()

    seed = context.job.subject.model.spec.seed
    trial = LoadTrial(generator, options, generator.is_engine, seed, _arrivals(options), between)
    return under_load(trial), baseline_s


def _arrivals(options: LoadOptions) -> list[float] | None:
    """A rate stretches or squeezes the file's times."""
    if options.arrivals_file is None:
        return None
    times = read_arrivals(Path(options.arrivals_file).expanduser())
    if options.fixed_rate is None:
        return times
    seconds = len(times) / options.fixed_rate
    if not times[-1] or seconds > MAX_SECONDS:
        raise JobError(f"{options.arrivals_file} cannot be stretched to scenario.rate={options.rate:g}. Drop that.")
    return [moment * seconds / times[-1] for moment in times]


class QueueLoadGenerator(ABC):
    """Its workers take their requests from one schedule."""

    def __init__(self, model: ModelProcess, *, is_engine: bool, processes: int) -> None:
        assert model.private_folder is not None
        self._model, self._queue, self._processes = model, model.private_folder / "queue", processes
        self.is_engine, self._batching, self._sent = is_engine, Batching(), 0

    @abstractmethod
    def _answer(self, request: Answer) -> list[Served]: ...

    def open_loop(self, due_s: list[float], patience_s: float) -> LoadRun:
        served = self._run(self._batching, len(due_s), open_loop=OpenLoop(due_s, patience_s))
        stop_s = stopped_at(self._queue)
        # Requests that were due by then and never began count as unfinished.
        run = _as_run(served, [moment for moment in due_s if moment <= stop_s])
        return replace(run, seconds=min(stop_s, due_s[-1]), overloaded=stop_s < math.inf)

    def closed_loop(self, clients: int, seconds: float, requests: range, batch_size: int | None = None) -> LoadRun:
        batching = self._batching if batch_size is None else Batching(batch_size)
        loop = ClosedLoop(clients, seconds, requests.start, requests.stop)
        run = _as_run(self._run(batching, math.ceil(clients / self._processes), closed_loop=loop), [])
        return replace(run, concurrency=clients, seconds=max(moment or 0 for moment in (*run.start_s, *run.end_s)))

    def _run(
        self, batching: Batching, at_once: int, open_loop: OpenLoop | None = None, closed_loop: ClosedLoop | None = None
    ) -> list[Served]:
        replicas = self._processes
        threads = min(at_once, MAX_IN_FLIGHT) if self.is_engine else 1
        # Time for the replicas to read their schedule, and to start their threads.
        lead_s = 0.02 + (3e-6 * len(open_loop.due_s) * replicas if open_loop else 0) + 3e-4 * threads
        for _ in range(_TRIES):
            reset_queue(self._queue, closed_loop.clients if closed_loop else 0)
            settings = QueueSettings(self._queue, time.perf_counter() + lead_s, batching, replicas, threads)
            served = self._answer(Answer(settings, self._sent, open_loop, closed_loop))
            if not any(replica.compiled for replica in served):
                self._sent += sum(len(replica.records) for replica in served) // len(FIELDS)
                return served
        raise JobError(KEEPS_COMPILING)


class ReplicaLoadGenerator(QueueLoadGenerator):
    def __init__(self, context: Context, model: ModelProcess, options: LoadOptions) -> None:
        is_engine = make_backend(model.built.variant.backend).batches_requests
        super().__init__(model, is_engine=is_engine, processes=len(model.ranks))
        if not is_engine:
            self._batching = Batching(options.max_batch_size, options.max_wait_ms / 1e3)
        source = None
        # A server that is sent texts tokenises them itself.
        is_sent_tokens = model.loaded.runtime.details.get("prompts_sent_as", "tokens") == "tokens"
        if context.job.original.spec.examples and is_sent_tokens:
            source = with_examples(context, identify.fetch(context, context.job.original))
        new_tokens = options.new_tokens if context.scenario.generates else 0
        sizes = batch_sizes(self._batching.max_size)
        model.call(GetReady(source, new_tokens, model.built.places[0].threads, sizes))

    def _answer(self, request: Answer) -> list[Served]:
        served = self._model.call(request)
        self._model.note([replica.usage for replica in served])
        return served


def _as_run(served: list[Served], due_s: list[float]) -> LoadRun:
    tables = [np.array(replica.records).reshape(-1, len(FIELDS)) for replica in served]
    whole = np.full((max(len(due_s), sum(map(len, tables))), len(FIELDS) + 1), np.nan)
    whole[: len(due_s), FIELDS.index("due_s")] = due_s
    for number, table in enumerate(tables):
        whole[table[:, 0].astype(int)] = np.column_stack([table, np.full(len(table), number)])
    columns: dict[str, Any] = {}
    for name, values in zip((*FIELDS, "replica"), whole.round(7).T.tolist(), strict=True):
        kind = float if name.endswith("_s") else int
        columns[name] = [None if math.isnan(value) else kind(value) for value in values]
    del columns["number"]
    waits = [replica.wait_share for replica in served if replica.wait_share is not None]
    error = next((replica.error for replica in served if replica.error), None)
    errors = sum(replica.errors for replica in served)
    return LoadRun(**columns, errors=errors, error=error, wait_share=max(waits, default=None))
