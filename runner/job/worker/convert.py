"""Requests that convert a model, and that optimise or quantise it."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runner.backends import base, make_backend
from runner.backends.base import Adopts, Converts, RefineInputs, Refines
from runner.errors import Unsupported
from runner.job.worker.files import INPUTS, Batches
from runner.job.worker.setup import Setup, model_imports, take_cores
from runner.machine import memory
from runner.machine.processes.requests import Imports, Request, WorkerState
from runner.pipeline.pipeline import margin_of


@dataclass(frozen=True)
class Converted:
    export: base.Export
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Conversion(Request[Converted]):
    setup: Setup
    # The converter's modules, and the folder to fill.
    modules: tuple[str, ...]
    folder: Path

    @property
    def imports(self) -> Imports:
        return *model_imports(self.setup.spec), self.modules

    @property
    def forkable(self) -> bool:
        return make_backend(self.setup.backend).forkable


@dataclass(frozen=True)
class Export(Conversion):
    # For the shapes of the prepared inputs alone, and not for any shape.
    exact: bool

    def run(self, worker: WorkerState) -> Converted:
        from runner.models.inputs import EXPORT_SHAPES, make_inputs
        from runner.models.load import load_model
        from runner.models.model import Inputs

        spec, level = self.setup.spec, take_cores(worker, self.setup.placement, for_torch=True)
        backend, scenario = self.setup.apply(worker)
        if isinstance(backend, Adopts) and spec.source.kind in backend.formats:
            file = Path(spec.source.location)
            return _measured(level, lambda: backend.adopt(file, self.folder, generates=scenario.generates))
        assert isinstance(backend, Converts)
        if spec.source.kind == "folder" and load_model(spec, skeleton=True).saved_quantization:
            raise Unsupported(
                "The checkpoint is quantised for PyTorch. Name its original, and set backend.quantization."
            )
        model, batches = load_model(spec), Batches(self.setup.prepared / INPUTS)
        if self.exact:
            example = Inputs(batches[0], _free_axes(batches), {})
        else:
            example = make_inputs(model, EXPORT_SHAPES, spec.seed, with_image="pixel_values" in batches[0])
        worker.progress()
        return _measured(level, lambda: scenario.export(backend, model, example, self.folder))


@dataclass(frozen=True)
class Refine(Conversion):
    # What the export filled, for a backend that converts.
    source: Path | None

    def run(self, worker: WorkerState) -> Converted:
        setup, level = self.setup, take_cores(worker, self.setup.placement, for_torch=True)
        backend, scenario = setup.apply(worker)
        assert isinstance(backend, Refines)
        count = max(1, getattr(setup.backend, "calibration_samples", 1) // setup.spec.shapes.batch_size)
        calibration = list(itertools.islice(Batches(setup.prepared / INPUTS), count))
        inputs = RefineInputs(setup.spec, self.source, calibration, scenario.generates, setup.placement)
        return _measured(level, lambda: backend.refine(inputs, self.folder))


@dataclass(frozen=True)
class FindMargin(Request[float]):
    """The distance between the two top logits that `backend.redo_share` of the prepared examples stay below."""

    setup: Setup
    export: Path

    @property
    def imports(self) -> Imports:
        return (make_backend(self.setup.backend).imports,)

    def run(self, worker: WorkerState) -> float:
        setup = self.setup
        take_cores(worker, setup.placement, for_torch=False)
        backend, scenario = setup.apply(worker)
        session, margins = backend.load(setup.spec, self.export, setup.placement), []
        for batch in Batches(setup.prepared / INPUTS):
            margins += [margin_of({"logits": row}) for row in scenario.bind(session, batch).answers()[0]]
            worker.progress()
        return float(np.quantile(margins, backend.options.redo_share))


def _free_axes(batches: Batches) -> dict[str, dict[int, str]]:
    """The axes on which any batch differs from the first. Those that change alike share a name."""
    first = batches[0]
    free: dict[str, dict[int, str]] = {name: {} for name in first}
    for batch in batches:
        for name, array in first.items():
            for axis, (ours, other) in enumerate(zip(array.shape, batch[name].shape, strict=True)):
                if ours != other:
                    free[name].setdefault(axis, f"size_{ours}_or_{other}")
    return free


def _measured(level: int, write: Callable[[], base.Export]) -> Converted:
    start = time.perf_counter()
    return Converted(write(), time.perf_counter() - start, memory.peak_bytes() - level)
