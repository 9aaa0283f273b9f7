"""An outside backend as it was written against the first release, with that release's names. It is never edited."""

import os
from dataclasses import dataclass

from runner.measure.cores import Placement

from runner.backends.base import TORCH_IMPORTS, Backend, Call, Export, Material, Ran, describe_quantization
from runner.errors import JobError, Unsupported
from runner.schema.groups import QuantizingOptions
from runner.schema.option import option

IMPORTED_BY = os.getpid()


@dataclass
class Options(QuantizingOptions):
    fault: str | None = option(None, "Fail in a stage of its own.")


class Session:
    def __init__(self, model, placement):
        self.model, self.placement = model, placement

    def forward(self, inputs):
        import torch

        from runner.models.model import to_numpy

        def run():
            with torch.inference_mode():
                return self.model({name: torch.from_numpy(array) for name, array in inputs.items()})

        return Call(run, lambda: [to_numpy(tensor) for tensor in run().values()])

    def read_back(self):
        return Ran("cpu", "float32", self.placement.threads, details={"flavour": "plain"}, cautions=[("Old.", "Fine.")])


class Released(Backend):
    Options = Options
    imports = TORCH_IMPORTS
    export_imports = refine_imports = (__name__,)
    forkable = False

    def check(self, placement: Placement):
        if placement.gpu is not None:
            raise Unsupported("It has no GPU.")

    def export_options(self):
        return {"fault": self.options.fault}

    def export(self, model, example, folder):
        if self.options.fault:
            self.circumstances.progress(self.options.fault)
            raise JobError("It was told to fail.", "oom")
        (folder / "note").write_text(model.task)
        details = {"export_was_forked": os.getpid() != IMPORTED_BY}
        return Export(
            "by hand", "float32", {name: [None] * array.ndim for name, array in example.arrays.items()}, details
        )

    def refine_options(self):
        return None if self.options.quantization == "none" else {}

    def refine(self, material: Material, folder):
        assert isinstance(material, Material)
        assert (material.source / "note").exists()
        assert material.spec.shapes.batch_size == len(material.calibration[0]["input_ids"])
        details = describe_quantization("int8", "dynamic", 1, 2) | {"export_was_forked": os.getpid() != IMPORTED_BY}
        return Export("by hand", "int8", {}, details)

    def load(self, model, export, placement):
        from runner.models.load import load_model

        assert isinstance(placement, Placement)
        assert self.circumstances.placement == placement
        return Session(load_model(model), placement)


PLUGIN = Released
