"""The support matrix: backend presets × scenarios × precisions × kinds of model, in the tables of docs/support.md."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.matrix.models import KINDS, TASKS, make
from tests.support.running import REPOSITORY

PRESETS = sorted(path.stem for path in (REPOSITORY / "conf/backend").glob("*.yaml"))
_ENGINES = ["llamacpp", "onnxruntime-genai", "openvino-genai"]
_RUNTIMES = [name for name in PRESETS if name not in (*_ENGINES, "endpoint", "ctranslate2")]
_SCENARIOS = {
    "inference": {},
    "generation": {"scenario.new_tokens": 4},
    "training": {"scenario.dataset_size": 4},
    "export": {"scenario.dynamic": True},
    "load": {"scenario.arrivals": "closed", "scenario.concurrency": 2, "scenario.new_tokens": 4},
    "pipeline": {"scenario.input_shapes.batch_size": 3},
}
_PRECISIONS = {
    **{name: {"backend.dtype": name} for name in ("float32", "bfloat16", "float16")},
    **{name: {"backend.quantization": name} for name in ("int8", "int8-static", "int4")},
}
_SERVER = shlex.join([str(Path(sys.executable).with_name("transformers")), "serve"])


class Cell(NamedTuple):
    preset: str
    scenario: str
    precision: str
    model: str

    def __str__(self):
        return ".".join(self)

    def settings(self, model):
        if self.preset == "endpoint":
            backend = {"backend.command": f"{_SERVER} {{model}} --host 127.0.0.1 --port {{port}}"}
        else:
            # Neural Compressor's preset quantises unless it is told not to.
            backend = {"backend.quantization": "none", **_PRECISIONS[self.precision]}
        job = {"backend": self.preset, "scenario": self.scenario, "tag": str(self)}
        scenario = _SCENARIOS[self.scenario]
        if self.scenario == "load" and self.model not in ("Llama", "T5", "chat", "translator", "Whisper"):
            scenario = {key: value for key, value in scenario.items() if key != "scenario.new_tokens"}
        return job | scenario | backend | ({"model": model["model"]} if self.scenario == "export" else model)


class Grid(NamedTuple):
    title: str
    presets: list[str]
    # Each heading's scenario and precision.
    columns: dict[str, tuple[str, str]]
    models: tuple[str, ...]

    def cells(self, preset, heading):
        return [Cell(preset, *self.columns[heading], model) for model in self.models]

    def places(self):
        return [(preset, heading) for preset in self.presets for heading in self.columns]


def _by_precision(scenario, precisions=_PRECISIONS):
    return {name: (scenario, name) for name in precisions}


def _by_scenario(*scenarios):
    return {name: (name, "float32") for name in scenarios}


_FOR_ENGINES = ("chat", "BERT", "T5", "ViT")
_FOR_CTRANSLATE2 = ("translator", "Whisper", "chat", "BERT")
_OTHER_SCENARIOS = {"load, int8": ("load", "int8")} | _by_scenario("load", "inference", "training", "export")
GRIDS = [
    *(Grid(name, _RUNTIMES, _by_precision(name), KINDS) for name in ("inference", "generation", "training", "export")),
    Grid("load", _RUNTIMES, _by_precision("load", ("float32", "int8")), KINDS),
    Grid(
        "pipeline",
        [name for name in PRESETS if name != "endpoint"],
        _by_scenario("pipeline") | {"pipeline, int8": ("pipeline", "int8")},
        ("classifier",),
    ),
    Grid("generation on an engine", _ENGINES, _by_precision("generation"), _FOR_ENGINES),
    Grid("an engine in other scenarios", _ENGINES, _OTHER_SCENARIOS, _FOR_ENGINES),
    Grid("translation and speech", ["ctranslate2"], _by_precision("generation"), _FOR_CTRANSLATE2),
    Grid("translation and speech in other scenarios", ["ctranslate2"], _OTHER_SCENARIOS, _FOR_CTRANSLATE2),
    Grid("a server", ["endpoint"], _by_scenario("inference", "generation", "training", "export", "load"), _FOR_ENGINES),
    Grid(
        "tasks, with examples",
        ["onnxruntime", "openvino", "pytorch", "pytorch-export", "tensorflow-graph"],
        _by_precision("inference", ("float32", "int8")) | _by_scenario("load", "pipeline"),
        tuple(TASKS),
    ),
]
CELLS = [cell for grid in GRIDS for place in grid.places() for cell in grid.cells(*place)]


def sweep_of(cells):
    """Writes a sweep of the cells and their models into the current folder, and returns the arguments that run it."""
    models = {name: make(name) for name in dict.fromkeys(cell.model for cell in cells)}
    Path("sweeps").mkdir(exist_ok=True)
    Path("sweeps/cells.yaml").write_text(
        yaml.safe_dump({"jobs": [cell.settings(models[cell.model]) for cell in cells]})
    )
    return ["sweep=cells", "scenario.iterations=2", "scenario.warmup_runs=0"]
