"""What the requests that convert or load a model are told, and how their process gets ready to be measured."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from runner.backends import make_backend
from runner.backends._engine import Engine
from runner.backends.base import TORCH_IMPORTS, Backend, RunContext
from runner.extras import is_missing
from runner.job.scenarios import make_scenario
from runner.job.scenarios._whole_answers import for_prepared
from runner.job.scenarios.base import Scenario
from runner.job.worker.files import INPUTS, Batches
from runner.machine import memory
from runner.machine.cores import Placement, pin
from runner.machine.processes.child import COMPILE_CACHES
from runner.machine.processes.requests import Imports, Request, WorkerState
from runner.models.layout import MODULES_FILE
from runner.models.prompts import describe_prompts
from runner.models.source import ModelSpec
from runner.schema.groups import BackendOptions, ScenarioOptions

R = TypeVar("R")


@dataclass(frozen=True)
class Redo:
    """Answers whose top logits are closer than `margin` are computed again, by the export in `folder`."""

    folder: Path
    margin: float


@dataclass(frozen=True)
class Setup:
    spec: ModelSpec
    backend: BackendOptions
    scenario: ScenarioOptions
    placement: Placement
    # The folder that holds the inputs and the reference's answers.
    prepared: Path
    # Compilers keep what they have built on disk, which would make a measured export look quick. They then use this.
    empty_caches: Path | None = None
    # See RunContext.
    model_name: str = ""
    task: str = ""
    private_folder: Path | None = None
    # For scenario=pipeline.
    is_baseline: bool = False
    fixed_batch_size: int | None = None
    redo: Redo | None = None

    def apply(self, worker: WorkerState, *, to_run: bool = False) -> tuple[Backend, Scenario]:
        if self.empty_caches:
            os.environ.update({name: str(self.empty_caches / name.lower()) for name in COMPILE_CACHES})
        backend, scenario = make_backend(self.backend), for_prepared(make_scenario(self.scenario), self.prepared)
        scenario.setup = self
        context = RunContext(self.placement, scenario.dynamic, worker.progress, self.spec, self.model_name, self.task)
        context.prepared, context.private_folder = self.prepared, self.private_folder
        context.on_close = worker.closing.callback
        if to_run and isinstance(backend, Engine) and scenario.generates:
            prompts = describe_prompts(Batches(self.prepared / INPUTS), scenario.options.new_tokens)
            context.prompts = scenario.as_sent(prompts)
        backend.run_context = context
        return backend, scenario


@dataclass(frozen=True)
class ModelRequest(Request[R]):
    """A request that builds the model in PyTorch."""

    spec: ModelSpec

    @property
    def imports(self) -> Imports:
        return model_imports(self.spec)


def model_imports(spec: ModelSpec) -> Imports:
    """What building this model imports. A fork server does so once, and it then counts in no model's time or memory."""
    is_folder, pools = spec.source.kind == "folder", spec.pools and spec.task in ("auto", "sentence-similarity")
    modules = []
    if is_folder and pools and Path(spec.source.location, MODULES_FILE).exists():
        modules.append("runner.models.sentence_model")
    if (spec.has_adapter or spec.adapter) and not is_missing("peft"):
        modules.append("runner.models.saved_adapter")
        # PEFT imports it for the first layer that it adapts.
        if not is_missing("quantization"):
            modules.append("bitsandbytes")
    return (TORCH_IMPORTS, tuple(modules)) if modules else (TORCH_IMPORTS,)


def take_cores(worker: WorkerState, placement: Placement, *, for_torch: bool) -> int:
    """Returns the level of memory from which the peak now counts."""
    pin(placement.cores)
    if for_torch:
        import torch

        torch.set_num_threads(min(placement.threads, len(placement.cores)))
    worker.touch_libraries()
    memory.reset_peak()
    return memory.resident_bytes()
