"""A backend of another package, written with the names that docs/architecture.md calls public."""

import os
from dataclasses import dataclass

from runner.backends.base import TORCH_IMPORTS, Backend, Call, Export, RefineInputs, RuntimeInfo, describe_quantization
from runner.errors import JobError, Unsupported
from runner.machine.cores import Placement
from runner.schema.groups import QuantizingOptions
from runner.schema.option import option

IMPORTED_BY = os.getpid()


@dataclass
class Options(QuantizingOptions):
    flavour: str = option("plain", "A flavour.")
    fault: str | None = option(None, "Fail in a stage of its own.")


class Session:
    def __init__(self, model, placement, flavour):
        self.model, self.placement, self.flavour = model, placement, flavour

    def forward(self, inputs):
        import torch

        from runner.models.model import to_numpy

        def run():
            with torch.inference_mode():
                return self.model({name: torch.from_numpy(array) for name, array in inputs.items()})

        return Call(run, lambda: [to_numpy(tensor) for tensor in run().values()])

    def read_back(self):
        return RuntimeInfo(
            "cpu", "float32", self.placement.threads, details={"flavour": self.flavour}, cautions=[("Old.", "Fine.")]
        )


class Outside(Backend):
    Options = Options
    imports = TORCH_IMPORTS
    export_imports = refine_imports = (*TORCH_IMPORTS, __name__)

    @property
    def forkable(self):
        """Each worker that is spawned takes seconds, so only the job that ends early has them."""
        return not self.options.fault

    def check(self, placement: Placement):
        if placement.gpu is not None:
            raise Unsupported("It has no GPU.")

    def export_options(self):
        return {"fault": self.options.fault}

    def export(self, model, example, folder):
        if self.options.fault:
            self.run_context.progress(self.options.fault)
            raise JobError(f"It was told to fail. Forked: {os.getpid() != IMPORTED_BY}.", "oom")
        (folder / "note").write_text(model.task)
        return Export("by hand", "float32", {name: [None] * array.ndim for name, array in example.arrays.items()})

    def refine_options(self):
        return None if self.options.quantization == "none" else {}

    def refine(self, inputs: RefineInputs, folder):
        assert isinstance(inputs, RefineInputs)
        assert (inputs.source / "note").exists()
        assert inputs.spec.shapes.batch_size == len(inputs.calibration[0]["input_ids"])
        return Export("by hand", "int8", {}, describe_quantization("int8", "dynamic", 1, 2))

    def load(self, model, export, placement):
        from runner.models.load import load_model

        assert isinstance(placement, Placement)
        assert self.run_context.placement == placement
        return Session(load_model(model), placement, self.options.flavour)


PLUGIN = Outside
