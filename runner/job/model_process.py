"""A built model, loaded in a worker or in one worker for each rank or replica."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from runner.backends import make_backend
from runner.backends.base import TORCH_IMPORTS
from runner.errors import JobError, Unsupported
from runner.job.context import Context
from runner.job.job import Variant
from runner.job.results import Built, Prepared, Rank
from runner.job.scenarios.pipeline import media_imports
from runner.job.worker.serving import WeighImports
from runner.job.worker.setup import Setup, model_imports
from runner.job.worker.timing import Load, Loaded, RunRound, Usage, WarmUp
from runner.machine.clock import RoundPlan
from runner.machine.cores import Placement
from runner.machine.host import available_memory
from runner.machine.processes.launcher import Worker
from runner.machine.processes.private import private_folder
from runner.machine.processes.ranks import Ranks
from runner.machine.processes.replicas import Replicas
from runner.machine.processes.requests import Imports, Request
from runner.machine.processes.workers import WorkerProcess
from runner.results.stats.samples import Round, together
from runner.schema.groups import UNKNOWN
from runner.schema.units import MIB
from runner.status import Stage, Status

R = TypeVar("R")


class ModelProcess:
    """It is loaded and warm once it has been made, and stopped when the job ends."""

    def __init__(self, context: Context, prepared: Prepared, built: Built) -> None:
        self.built, self._context, self.prepared = built, context, prepared
        self._workers: Worker | Ranks | Replicas | None = None
        self._is_under_load = context.job.traffic is not None and not built.variant.is_baseline
        # Not in the job's folder, whose path may be too long for a socket, and whose locks may be slow.
        self.private_folder = None
        if make_backend(built.variant.backend).starts_a_server or self._is_under_load:
            self.private_folder = context.held.enter_context(private_folder())
        context.held.callback(self.stop)
        # What the machine had free before the model was loaded.
        self.free_bytes = available_memory()
        self._uncounted_bytes = 0
        # Of the process that has grown the most so far, or the sum over its ranks.
        self.usage = Usage(0, 0, 0, 0.0)
        is_baseline = built.variant.is_baseline
        if self._is_under_load:
            _check_room(len(built.places), built, prepared, self.free_bytes)
        # A measured export is timed with the compilers' caches empty.
        self._empty_caches = context.scratch("caches") if context.scenario.measures_export and not is_baseline else None
        if is_baseline:
            context.enter(Stage.BASELINE)
        else:
            context.enter(Stage.COMPILE if self._empty_caches and built.files else Stage.LOAD)
        self.restart()
        self.loaded = self.ranks[0].loaded

    def restart(self) -> None:
        with failures_of(self.built.variant):
            nodes = self.start_unloaded()
            loaded = self._call_each(self.load_requests(self._empty_caches))
            for place, one in zip(self.built.places, loaded, strict=True):
                _check_settings(one, place, self.built.variant)
            usages = self._call_each([WarmUp(self._context.job.scenario.warmup_runs)] * len(loaded))
        self.ranks = [Rank(nodes.get(rank), loaded[rank], usages[rank]) for rank in range(len(loaded))]
        self.note(usages)
        self.start_s = time.monotonic() - self._started

    def start_unloaded(self) -> dict[int, str]:
        """Replaces the processes by new ones. Returns each rank's node."""
        self.stop()
        launcher, launch, variant = self._context.launcher, self._context.job.launch, self.built.variant
        backend, module = make_backend(variant.backend), self.prepared.entry.facts.module
        imports = self._context.scenario.imports(backend)
        # A backend that builds the PyTorch model also gets that model's module imported once a sweep.
        if imports == (TORCH_IMPORTS,):
            imports = model_imports(self.built.spec)
            if module.startswith("transformers.models."):
                imports = (*imports, (module,))
        if self._context.job.scenario.kind == "pipeline" and "input_ids" not in self.prepared.entry.facts.inputs:
            imports = (*imports, media_imports(self.prepared.entry.folder))
        if self._is_under_load and variant.model.spec.examples:
            imports = (*imports, (*itertools.chain(*model_imports(self.built.spec)), "runner.models.preprocessing"))
            # transformers brings PyTorch, which a service on another runtime would not hold for a tokenizer's sake.
            self._uncounted_bytes = max(self._weigh(imports) - self._weigh(imports[:-1]), 0)
        if self._is_under_load and len(self.built.places) > 1:
            self._started, self._workers = time.monotonic(), Replicas()
            for _ in self.built.places:
                worker = launcher.start(imports, variant.python, forkable=backend.forkable)
                assert isinstance(worker, WorkerProcess)
                self._workers.workers.append(worker)
            return {}
        if len(self.built.places) > 1 or launch.kind == "torchrun":
            self._started = time.monotonic()
            self._workers = launcher.start_ranks(imports)
            return self._workers.nodes
        launcher.import_ahead(imports, variant.python, forkable=backend.forkable)
        self._started = time.monotonic()
        self._workers = launcher.start(imports, variant.python, forkable=backend.forkable)
        return {}

    def _weigh(self, imports: Imports) -> int:
        forkable = make_backend(self.built.variant.backend).forkable
        return self._context.ask_once(WeighImports([list(modules) for modules in imports], forkable))

    def load_requests(self, empty_caches: Path | None) -> list[Load]:
        built = self.built
        setup = Setup(
            spec=built.spec,
            backend=built.variant.backend,
            scenario=self._context.job.scenario,
            placement=built.places[0],
            prepared=self.prepared.entry.folder,
            empty_caches=empty_caches,
            model_name=built.variant.model.name,
            task=self.prepared.entry.facts.task,
            private_folder=self.private_folder,
            is_baseline=built.variant.is_baseline,
            fixed_batch_size=built.fixed_batch_size,
            redo=built.redo,
        )
        export = built.files.folder if built.files else None
        return [Load(replace(setup, placement=place), export) for place in built.places]

    def stop(self) -> None:
        if self._workers:
            self._workers.close()
            self._workers = None

    close = stop

    def call(self, request: Request[R] | Sequence[Request[R]]) -> list[R]:
        """Takes one request for all ranks, or one for each."""
        with failures_of(self.built.variant):
            return self._call_each([request] * len(self.built.places) if isinstance(request, Request) else request)

    def run_round(self, plan: RoundPlan) -> Round:
        """Of several replicas, the first alone runs it."""
        request = RunRound(plan, None if plan.exact else self._context.last_core)
        results = self.call([request] if self._is_under_load else request)
        self._context.last_core = results[0].core
        self.note([*(result.usage for result in results), *(rank.usage for rank in self.ranks[len(results) :])])
        return together([result.round for result in results])

    @property
    def last_call_s(self) -> float:
        return max(rank.usage.last_call_s for rank in self.ranks)

    def _call_each(self, requests: Sequence[Request[R]]) -> list[R]:
        assert self._workers is not None
        if self._context.pause_last != self._pause:
            self._context.pause_last()
            self._context.pause_last = self._pause
        if isinstance(self._workers, Ranks | Replicas):
            return self._workers.call_each(requests)
        self._workers.resume()
        return [self._workers.call(requests[0])]

    def _pause(self) -> None:
        if self._workers:
            self._workers.pause()

    def note(self, usages: list[Usage]) -> None:
        self.ranks = [replace(rank, usage=usage) for rank, usage in zip(self.ranks, usages, strict=True)]
        level_bytes = sum(usage.level_bytes for usage in usages)
        uncounted = self._uncounted_bytes * len(usages) if level_bytes else 0  # A server's usage has no level.
        total = Usage(
            level_bytes=level_bytes - uncounted,
            peak_bytes=sum(usage.peak_bytes for usage in usages) - uncounted,
            device_bytes=sum(usage.device_bytes for usage in usages),
            last_call_s=self.last_call_s,
        )
        largest = max(self.usage, total, key=lambda usage: usage.peak_bytes - usage.level_bytes)
        self.usage = replace(largest, device_bytes=max(self.usage.device_bytes, total.device_bytes))


def _check_room(replicas: int, built: Built, prepared: Prepared, free_bytes: int) -> None:
    """Each needs its weights at least. The kernel might otherwise kill a process that is not ours."""
    each = built.size_bytes or 2 * (prepared.entry.facts.parameters or 0)
    if replicas > 1 and replicas * each > free_bytes:
        sizes = f"{replicas * each / MIB:,.0f} MiB, and {free_bytes / MIB:,.0f} are free"
        raise JobError(f"{replicas} replicas need over {sizes}. Lower scenario.replicas.", Status.OOM, Stage.LOAD)


def _check_settings(loaded: Loaded, place: Placement, variant: Variant) -> None:
    """Runtimes replace settings in silence. A timing under the wrong label is worse than none."""
    ran = loaded.runtime
    # A GGUF file runs in its own precision, unless another is asked for.
    as_it_is = variant.model.spec.source.kind == "gguf" and variant.backend.dtype == "float32"
    dtype = ran.dtype if as_it_is or getattr(variant.backend, "gguf_type", None) else variant.backend.dtype
    for key, asked, chosen in (
        ("device", place.device, ran.device),
        ("dtype", dtype, ran.dtype),
        ("threads", place.threads, ran.threads),
        ("inter_op_threads", place.inter_op_threads or ran.inter_op_threads, ran.inter_op_threads),
    ):
        if chosen not in (asked, UNKNOWN, None):
            message = f"Asked for {key}={asked}, but {variant.backend.runtime} chose {chosen}. Ask for that instead."
            raise Unsupported(message, Stage.LOAD)
    on_first_node = place.rank == place.local_rank
    if on_first_node and not set(loaded.cores) <= set(place.cores):
        raise Unsupported(f"Asked for cores {place.cores}, but its threads may run on {loaded.cores}.", Stage.LOAD)


@contextlib.contextmanager
def failures_of(variant: Variant) -> Iterator[None]:
    """A failure of the baseline says so."""
    try:
        yield
    except JobError as error:
        if not variant.is_baseline:
            raise
        message = f"In the baseline, {variant.backend.name}: {error}"
        raise JobError(message, error.status, Stage.BASELINE, extra=error.extra) from error
