"""Steps that convert a model, and that optimise or quantise it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import Adopts, Converts, Export, RefineInputs, Refines, RunContext
from runner.errors import Unsupported
from runner.machine import memory
from runner.models.inputs import EXPORT_SHAPES, make_inputs
from runner.models.load import load_model
from runner.models.model import Inputs
from runner.models.source import GRAPHS, ModelSpec
from runner.scenarios import make_scenario
from runner.schema.option import from_dict
from runner.worker.files import INPUTS, Batches, replace_compile_caches
from runner.worker.prepare import settle_in
from runner.worker.steps import Steps

Options = dict[str, Any]


def export(
    steps: Steps,
    spec: Options,
    backend: Options,
    scenario: Options,
    placement: Options,
    exact: str | None,
    folder: str,
    scratch: str | None,
) -> dict[str, Any]:
    """Converts for any shape or, given the folder of `exact` inputs, for theirs alone."""
    place, level = settle_in(steps, placement)
    replace_compile_caches(scratch)
    wanted, converter, work = from_dict(ModelSpec, spec), make_backend(backend), make_scenario(scenario)
    converter.run_context = RunContext(place, work.dynamic, steps.progress)
    if wanted.source.kind in GRAPHS:
        assert isinstance(converter, Adopts)
        file = Path(wanted.source.location)
        return _measured(level, lambda: converter.adopt(file, Path(folder), generates=work.generates))
    assert isinstance(converter, Converts)
    if wanted.source.kind == "folder" and load_model(wanted, skeleton=True).saved_quantization:
        raise Unsupported("The checkpoint is quantised for PyTorch. Name its original, and set backend.quantization.")
    model = load_model(wanted)
    example = _example(Batches(Path(exact, INPUTS))) if exact else make_inputs(model, EXPORT_SHAPES, wanted.seed)
    steps.progress(None)
    return _measured(level, lambda: work.export(converter, model, example, Path(folder)))


def refine(
    steps: Steps,
    spec: Options,
    backend: Options,
    scenario: Options,
    placement: Options,
    source: str | None,
    prepared: str,
    folder: str,
    scratch: str | None,
) -> dict[str, Any]:
    place, level = settle_in(steps, placement)
    replace_compile_caches(scratch)
    refiner, wanted = make_backend(backend), from_dict(ModelSpec, spec)
    assert isinstance(refiner, Refines)
    count = max(1, backend.get("calibration_samples", 1) // wanted.shapes.batch_size)
    batches = Batches(Path(prepared, INPUTS))
    calibration = [batches[index] for index in range(min(count, len(batches)))]
    material = RefineInputs(
        wanted, Path(source) if source else None, calibration, make_scenario(scenario).generates, place
    )
    return _measured(level, lambda: refiner.refine(material, Path(folder)))


def _example(batches: Batches) -> Inputs:
    """The first batch. The axes on which the last one differs are free, and those that change alike share a name."""
    first, last = batches[0], batches[-1]
    axes = {
        name: {
            axis: f"size_{ours}_or_{other}"
            for axis, (ours, other) in enumerate(zip(array.shape, last[name].shape, strict=True))
            if ours != other
        }
        for name, array in first.items()
    }
    return Inputs(first, axes, {})


def _measured(level: int, write: Callable[[], Export]) -> dict[str, Any]:
    start = time.perf_counter()
    written = vars(write())
    return {**written, "export_s": time.perf_counter() - start, "peak_bytes": memory.peak_bytes() - level}
