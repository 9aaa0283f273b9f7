"""One call is one training step: forward and backward over each of its batches, and then the optimiser."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from runner.backends.base import Backend, Call, Session, Trainer, Trains
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.job.scenarios.base import Check, Scenario
from runner.results.stats.training import loss_metrics
from runner.schema.training import TrainingOptions

if TYPE_CHECKING:
    import numpy as np

    from runner.machine.cores import Placement
    from runner.models.checks.answers import Comparison
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

MAX_DATASET_BYTES = 8 * 2**30


class Training(Scenario):
    Options = TrainingOptions
    options: TrainingOptions
    _referenced = False

    def admit(self, backend: Backend) -> None:
        if not isinstance(backend, Trains):
            raise Unsupported(f"backend={backend.options.name} cannot train. Use backend=pytorch.")
        if backend.options.quantization != "none":
            raise Unsupported("A quantised model cannot be trained here. Use backend.quantization=none.")

    def reference_options(self) -> JsonObject:
        return {"dataset_size": self.options.dataset_size}

    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        return next(self.batches(model, spec))

    def batches(self, model: Model, spec: ModelSpec) -> Iterator[Inputs]:
        from runner.models.inputs import make_inputs
        from runner.models.preprocessing import Preprocessing
        from runner.models.training_labels import with_labels

        count = 1 if model.inputs is not None else self.options.dataset_size // spec.shapes.batch_size
        if spec.examples:
            self.examples = Preprocessing(model, spec)
        made_up = (make_inputs(model, spec.shapes, spec.seed + number) for number in itertools.count())
        for number, batch in enumerate(itertools.islice(self.examples.batches() if self.examples else made_up, count)):
            if count * sum(array.nbytes for array in batch.arrays.values()) > MAX_DATASET_BYTES:
                raise Unsupported("The dataset is beyond the limit of 8 GiB. Lower scenario.dataset_size.")
            yield dataclasses.replace(batch, arrays=with_labels(model, batch, spec.seed + number))

    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        from runner.models.training_labels import first_step

        if self._referenced:
            return {}
        answers = first_step(model, model.caller, inputs.tensors())
        self._referenced = True
        return answers

    def load(self, backend: Backend, spec: ModelSpec, export: Path | None, placement: Placement) -> Session:
        self._rank, self._ranks = placement.rank, placement.ranks
        return cast("Trains", backend).load_trainer(spec, placement, self.options.arguments)

    def calls(
        self, session: Session, batches: Sequence[dict[str, np.ndarray]], spec: ModelSpec
    ) -> tuple[list[Call], list[dict[str, np.ndarray]]]:
        """One call that reads on through the dataset, off the clock. Each rank takes its own share."""
        trainer = cast("Trainer", session)
        order = (index % len(batches) for index in itertools.count(self._rank, self._ranks))
        self._losses: list[float] = []
        work: JsonObject = {}

        def before() -> None:
            taken = [batches[next(order)] for _ in range(self.options.arguments["gradient_accumulation_steps"])]
            work.update(rows=len(taken) * spec.shapes.batch_size, tokens=sum(map(_tokens, taken)) or None)
            trainer.feed(taken)

        def after(start: float) -> JsonObject:
            note = trainer.last_step()
            loss = note["loss"]
            self._losses.append(loss)
            # JSON has no NaN.
            return work | note | {"loss": loss if math.isfinite(loss) else None}

        return [Call(trainer.step, list, before, after)], [{}]

    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        raise Unsupported("A training step reads a dataset, and not one batch.")

    def bind_again(self, session: Session, call: Call, inputs: dict[str, np.ndarray]) -> Call:
        return call

    def scores(self) -> dict[str, float]:
        return loss_metrics(self._losses)

    def check(self, check: Check) -> Comparison:
        from runner.models.checks.answers import compare

        inputs, reference = next(iter(check.cases))
        comparison = compare(reference, check.session.first_step(inputs), check.tolerance)
        if wrong := [step for step, loss in enumerate(self._losses, 1) if not math.isfinite(loss)]:
            comparison.mismatch = f"The loss of step {wrong[0]} is not finite."
            comparison.remedy = "Lower the learning rate, or use float32."
        return comparison


def _tokens(batch: dict[str, np.ndarray]) -> int:
    """Of the input, without padding."""
    return int(batch["attention_mask"].sum()) if {"input_ids", "attention_mask"} <= batch.keys() else 0


PLUGIN = Training
