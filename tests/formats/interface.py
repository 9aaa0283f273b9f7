"""The names that programs are written against. Add new ones: python -m tests.formats.interface > interface.txt."""

import contextlib
import io
import re
import sys

import runner
from runner.cli.help import help_text
from runner.cli.main import COMMANDS, main
from runner.config.presets import Presets
from runner.models.builtin import CATALOGUE
from runner.models.tasks import TASKS
from runner.results.table import SETTINGS, build_table
from runner.status import Status


def public_names():
    names = {f"key {key}" for key in re.findall(r"^  ([a-z_.]+)=", help_text(), re.MULTILINE)}
    for command in COMMANDS:
        with contextlib.redirect_stdout(said := io.TextIOWrapper(io.BytesIO())), contextlib.suppress(SystemExit):
            main([command, "--help"])
        said.seek(0)
        flags = re.findall(r"^  (--[a-z0-9-]+)", said.read(), re.MULTILINE)
        names |= {f"command {command}", *(f"flag {command} {flag}" for flag in flags)}
    for group in ("backend", "scenario", "hardware", "launcher", "suite", "sweep"):
        names |= {f"preset {group}={name}" for name in Presets().files(group)}
    kinds = {"column": [*build_table([]).columns, *SETTINGS], "status": list(Status), "python": runner.__all__}
    kinds |= {"model": CATALOGUE, "task": TASKS}
    return names | {f"{kind} {name}" for kind, own in kinds.items() for name in own}


if __name__ == "__main__":
    sys.stdout.write("".join(f"{name}\n" for name in sorted(public_names())))
