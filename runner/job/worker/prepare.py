"""Requests that build the model without timing it: for its inputs, and for the reference's answers."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from runner.backends._engine import is_a_decoder
from runner.backends.base import TORCH_IMPORTS
from runner.errors import JobError, Unsupported
from runner.job.scenarios import make_scenario
from runner.job.scenarios._whole_answers import for_model
from runner.job.scenarios.base import Scenario
from runner.job.worker.files import INPUTS, REFERENCE, BatchWriter
from runner.job.worker.setup import ModelRequest, take_cores
from runner.machine import memory
from runner.machine.cores import Placement
from runner.machine.processes.requests import Request, WorkerState
from runner.models.checks.cases import write_answers
from runner.models.source import ModelSpec, Source
from runner.models.tasks import CUSTOM
from runner.pipeline.records import Answer, Arrays
from runner.schema.examples import ExampleCounts, Grading
from runner.schema.groups import InputShapes, ScenarioOptions
from runner.status import Stage

if TYPE_CHECKING:
    from runner.models.model import Inputs, Model


@dataclass(frozen=True)
class ModelFacts:
    """The defaults are those of a converted model, which does not tell."""

    task: str
    # The sizes that the model really gets, and each input's shape, with None where batches differ.
    shapes: dict[str, int]
    inputs: dict[str, list[int | None]]
    # What another PyTorch worker would hold before loading this model, and what the model would add.
    level_bytes: int
    footprint_bytes: int = 0
    # The class that runs, and its module.
    architecture: str = ""
    module: str = ""
    saved_dtype: str = "float32"
    parameters: int | None = None
    random_parameters: list[str] = field(default_factory=list)
    generates: bool = False
    is_quantized: bool = False
    has_reference: bool = False
    examples: ExampleCounts | None = None
    preprocess_ms: float | None = None
    preprocess_p95_ms: float | None = None
    grading: Grading | None = None
    merged_adapter: str | None = None
    # The parts of the model's folder and of the examples that do not run, in words.
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FingerprintFunction(Request[str]):
    spec: ModelSpec
    imports = (TORCH_IMPORTS,)

    def run(self, worker: WorkerState) -> str:
        from runner.models.function import function_fingerprint

        return function_fingerprint(self.spec, _load(self.spec))


@dataclass(frozen=True)
class CheckLimits(Request[None]):
    spec: ModelSpec
    scenario: ScenarioOptions
    imports = (TORCH_IMPORTS,)

    def run(self, worker: WorkerState) -> None:
        model = _load(self.spec, skeleton=True)
        for_model(make_scenario(self.scenario), model, self.spec).inputs(model, self.spec)


@dataclass(frozen=True)
class CountParameters(Request[int]):
    spec: ModelSpec
    # An embedding is only looked up, so it adds nothing to a call's arithmetic.
    with_embeddings: bool = True
    imports = (TORCH_IMPORTS,)

    def run(self, worker: WorkerState) -> int:
        import torch

        model = _load(self.spec, skeleton=True)
        tables = [layer.weight for layer in model.module.modules() if isinstance(layer, torch.nn.Embedding)]
        return _parameters(model) - (0 if self.with_embeddings else sum(table.numel() for table in set(tables)))


@dataclass(frozen=True)
class CanGenerate(Request[bool]):
    spec: ModelSpec
    imports = (TORCH_IMPORTS,)

    def run(self, worker: WorkerState) -> bool:
        return _load(self.spec, skeleton=True).generates


@dataclass(frozen=True)
class IsDecoder(Request[bool]):
    """Whether it is the kind of language model that the engines run."""

    spec: ModelSpec
    imports = (TORCH_IMPORTS,)

    def run(self, worker: WorkerState) -> bool:
        return is_a_decoder(_load(self.spec, skeleton=True).module)


@dataclass(frozen=True)
class GraphPorts:
    # The size of each axis of each input and output, with None for any size.
    inputs: dict[str, list[int | None]]
    outputs: dict[str, list[int | None]]


@dataclass(frozen=True)
class ReadGraph(Request[GraphPorts]):
    source: Source
    imports = (("runner.models.graph_inputs",),)

    def run(self, worker: WorkerState) -> GraphPorts:
        from runner.models.graph_inputs import read_ports

        inputs, outputs = read_ports(self.source)
        return GraphPorts({name: shape for name, _, shape in inputs}, {name: shape for name, _, shape in outputs})


@dataclass(frozen=True)
class GraphInputs(Request[ModelFacts]):
    """Writes inputs for an ONNX or OpenVINO model that has no PyTorch original."""

    spec: ModelSpec
    scenario: ScenarioOptions
    folder: Path
    imports = (("runner.models.graph_inputs",),)

    def run(self, worker: WorkerState) -> ModelFacts:
        from runner.models.graph_inputs import make_graph_inputs

        if (kind := getattr(self.scenario, "request", self.scenario.kind)) != "inference":
            raise Unsupported(f"For {kind}, a converted model needs its original. Add reference=MODEL.")
        arrays, shapes = make_graph_inputs(self.spec)
        with BatchWriter(self.folder / INPUTS) as batches:
            batches.add(arrays)
        task = CUSTOM if self.spec.task == "auto" else self.spec.task
        return ModelFacts(
            task, shapes, {name: list(array.shape) for name, array in arrays.items()}, memory.resident_bytes()
        )


@dataclass(frozen=True)
class Reference(ModelRequest[ModelFacts]):
    """Writes the inputs and, if they will be checked, the right answers."""

    scenario: ScenarioOptions
    folder: Path
    placement: Placement
    check: bool
    known_outputs: Path | None = None

    def run(self, worker: WorkerState) -> ModelFacts:
        level = take_cores(worker, self.placement, for_torch=True)
        spec, model = self.spec, _load(self.spec, skeleton=True)
        scenario = for_model(make_scenario(self.scenario), model, spec)
        scenario.known_outputs = self.known_outputs
        inputs = scenario.inputs(model, spec)
        check = self.check and not model.saved_quantization
        if (check or spec.has_adapter) and model.inputs is None:
            model = _load(spec)
        sizes: dict[str, list[int | None]] = {name: list(array.shape) for name, array in inputs.arrays.items()}
        with BatchWriter(self.folder / INPUTS) as batches, BatchWriter(self.folder / REFERENCE) as references:
            for index, batch in enumerate(scenario.batches(model, spec)):
                batches.add(batch.arrays)
                for name, array in batch.arrays.items():
                    sizes[name] = [
                        new if new == old else None for new, old in zip(array.shape, sizes[name], strict=True)
                    ]
                worker.progress(Stage.REFERENCE if check and not index else None)
                if check and (answers := _answers(scenario, model, batch, spec)):
                    references.add(answers if index else _finite(answers))
        if examples := scenario.examples:
            scenario.save_examples(self.folder)
            write_answers(self.folder, _with_progress(worker, scenario.right_answers(model)) if check else ())
        left_out = model.left_out + (examples.left_out if examples else [])
        if hasattr(getattr(model.module, "config", None), "vision_config") and "pixel_values" not in sizes:
            left_out.append("its vision tower, since it gets no image")
        return ModelFacts(
            task=model.task,
            shapes=inputs.shapes,
            inputs=sizes,
            level_bytes=level,
            footprint_bytes=max(memory.peak_bytes() - level, 4 * _parameters(model)),
            architecture=type(model.module).__name__,
            module=type(model.module.encoder if model.has_pooling else model.module).__module__,
            saved_dtype=model.saved_dtype,
            parameters=_parameters(model),
            random_parameters=model.random_parameters,
            generates=model.generates,
            is_quantized=bool(model.saved_quantization),
            has_reference=check,
            examples=examples.counts if examples else None,
            preprocess_ms=examples.percentile_ms(50) if examples else None,
            preprocess_p95_ms=examples.percentile_ms(95) if examples else None,
            grading=examples.grading if examples else model.grading(has_examples=False),
            merged_adapter=model.merged_adapter,
            left_out=left_out,
        )


def _load(spec: ModelSpec, *, skeleton: bool = False) -> Model:
    from runner.models.load import load_model

    return load_model(spec, skeleton=skeleton)


def _with_progress(worker: WorkerState, answers: Iterator[Answer]) -> Iterator[Answer]:
    for answer in answers:
        worker.progress()
        yield answer


def _parameters(model: Model) -> int:
    return sum(tensor.numel() for tensor in model.module.parameters())


def _finite(answers: Arrays) -> Arrays:
    numbers = [array for array in answers.values() if array.dtype.kind == "f"] or answers.values()
    if not any(np.isfinite(array).any() for array in numbers):
        raise JobError(
            "The reference holds no finite number, so nothing can be checked. Mend the model, or set check=false."
        )
    return answers


def _answers(scenario: Scenario, model: Model, inputs: Inputs, spec: ModelSpec) -> Arrays:
    """A config states only some limits on images and audio. If the model's own sizes work, ours broke another."""
    try:
        return scenario.reference(model, inputs)
    except (ValueError, RuntimeError, AssertionError) as error:
        usual_shapes = InputShapes(spec.shapes.batch_size, spec.shapes.sequence_length)
        usual = scenario.inputs(model, dataclasses.replace(spec, shapes=usual_shapes))
        changed = {name: size for name, size in inputs.shapes.items() if usual.shapes.get(name) != size}
        if not changed or spec.examples or "allocate memory" in str(error):
            raise
        scenario.reference(model, usual)
        asked = ", ".join(f"{name}={size} (its own is {usual.shapes.get(name)})" for name, size in changed.items())
        raise Unsupported(f"The model does not take {asked}: {str(error).splitlines()[0]}") from error
