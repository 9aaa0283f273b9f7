"""The inputs on which a shipped folder checks itself. They are few and short, and none is the user's."""

import json
import wave
from pathlib import Path

import numpy as np

from runner.pipeline.records import Arrays, Record
from runner.pipeline.self_check import EXAMPLE_FILE
from runner.pipeline.settings import Settings

_TEXTS = (
    "The film was not very good, but the plot is fine.",
    "Where is it?",
    "Ferries sail from Oslo to Malmö at 07:45, and a ticket costs $12.50.",
)
_PAIR = "It is in Lima, which Maria Santos visited in 1998."
# No chat template goes around these, since some write today's date.
_PROMPTS = ("one, two, three, four, five,", "the film was good and the plot")
_IMAGE, _RECORDING = "example.png", "example.wav"
_RATE = 16_000


def write_neutral(folder: Path, settings: Settings) -> None:
    reader = settings.reader
    records: list[Record]
    if reader.kind == "recordings":
        _write_sweep(folder / _RECORDING)
        records = [{"audio": _RECORDING}]
    elif reader.kind != "texts":
        from runner.models.media import neutral_image

        neutral_image().save(folder / _IMAGE)
        records = [{"image": _IMAGE} if reader.kind == "images" else {"image": _IMAGE, "text": _TEXTS[1]}]
    elif reader.generates:
        records = [{"prompt": prompt} for prompt in _PROMPTS]
    else:
        pair = {"text_pair": _PAIR} if reader.text and reader.text.pair == "needed" else {}
        records = [{"text": text, **pair} for text in _TEXTS]
    (folder / EXAMPLE_FILE).write_text("".join(f"{json.dumps(record)}\n" for record in records))


def write_arrays(folder: Path, made_up: Arrays) -> None:
    record = {"arrays": {name: np.atleast_1d(array)[0].tolist() for name, array in made_up.items()}}
    (folder / EXAMPLE_FILE).write_text(json.dumps(record) + "\n")


def _write_sweep(file: Path) -> None:
    """A second of a rising tone."""
    seconds = np.arange(_RATE) / _RATE
    samples = 10_000 * np.sin(2 * np.pi * (150 + 900 * seconds) * seconds)
    with wave.open(str(file), "wb") as sound:
        sound.setparams((1, 2, _RATE, _RATE, "NONE", ""))
        sound.writeframes(samples.astype("<i2").tobytes())
