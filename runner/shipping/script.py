"""Writes predict.py with only the parts that one model needs, and the files that it reads."""

import inspect
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from runner.codec import JsonObject, encode
from runner.shipping import answers, readers, runtimes

SCRIPT_FILE = "predict.py"
SETTINGS_FILE = "settings.json"
LABELS_FILE = "labels.json"
REQUIREMENTS_FILE = "requirements.txt"
_PLACE = re.compile(r"# runner\.shipping\.script puts.*# Up to here\.\n", re.DOTALL)


@dataclass(frozen=True)
class Interface:
    """What stands before and after the runtime: a class of readers.py and a function of answers.py."""

    reader: str
    answer: str
    packages: list[str]
    settings: JsonObject


def write_script(folder: Path, interface: Interface, runtime: str, threads: int, batch_size: int) -> None:
    """Users' text goes into settings.json, and never into the code."""
    classes = [
        own for kind in (getattr(readers, interface.reader), getattr(runtimes, runtime)) for own in kind.__mro__[-2::-1]
    ]
    parts = [inspect.getsource(part) for part in (*classes, getattr(answers, interface.answer))]
    numbers = f"THREADS = {threads:d}\nBATCH_SIZE = {batch_size:d}\n"
    chosen = f"Reader, Runtime, answer = {interface.reader}, {runtime}, {interface.answer}\n"
    # Read and not imported, since importing it would change this process's environment.
    before, after = _PLACE.split(Path(__file__).with_name(SCRIPT_FILE).read_text())
    (folder / SCRIPT_FILE).write_text(before + "\n\n".join([numbers, *parts, chosen]) + after)
    (folder / SETTINGS_FILE).write_text(encode(interface.settings, indent=1) + "\n")


def write_requirements(folder: Path, packages: list[str]) -> None:
    """Without a local version such as +cpu, which PyPI does not have."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in sorted({"numpy", *packages})}
    lines = [f"{name}=={own.version.partition('+')[0]}\n" for name, own in found.items() if own]
    (folder / REQUIREMENTS_FILE).write_text("".join(lines))
