"""The support matrix: every backend preset × scenario × precision × kind of model."""

import itertools
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.running import REPOSITORY

# These only generate, from decoders. docs/engines.md has their table, and tests/engines their tests.
ENGINES = {"endpoint", "llamacpp", "onnxruntime-genai", "openvino-genai"}
PRESETS = sorted({path.stem for path in (REPOSITORY / "conf/backend").glob("*.yaml")} - ENGINES)
SCENARIOS = {
    "inference": {},
    "generation": {"scenario.new_tokens": 4},
    "training": {"scenario.dataset_size": 4},
    "export": {"scenario.dynamic": True},
}
PRECISIONS = {
    **{name: {"backend.dtype": name} for name in ("float32", "bfloat16", "float16")},
    **{name: {"backend.quantization": name} for name in ("int8", "int8-static", "int4")},
}
MODELS = {name: f"builtin:{name.lower()}-tiny" for name in ("BERT", "Llama", "T5", "ViT")}


class Cell(NamedTuple):
    preset: str
    scenario: str
    precision: str
    model: str

    def __str__(self):
        return ".".join(self)

    def settings(self):
        return {
            "backend": self.preset,
            "scenario": self.scenario,
            "model": MODELS[self.model],
            "tag": str(self),
            # Neural Compressor's preset quantises unless it is told not to.
            "backend.quantization": "none",
            **SCENARIOS[self.scenario],
            **PRECISIONS[self.precision],
        }


CELLS = list(itertools.starmap(Cell, itertools.product(PRESETS, SCENARIOS, PRECISIONS, MODELS)))


def sweep_of(cells):
    """Writes a sweep of the cells into the current folder, and returns the arguments that run it."""
    Path("sweeps").mkdir(exist_ok=True)
    Path("sweeps/cells.yaml").write_text(yaml.safe_dump({"jobs": [cell.settings() for cell in cells]}))
    return ["sweep=cells", "scenario.iterations=2", "scenario.warmup_runs=0"]
