"""Benchmark machine-learning models across runtimes. Start with `python -m runner --help`, or with `runner.run`."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.errors import UsageError
    from runner.runs.python import decide, load, run

__all__ = ["UsageError", "decide", "load", "run"]
__version__ = "0.1.0"
# How the user starts it, for the commands that it suggests. After `uv tool install`, only `runner` works.
PROGRAM = os.environ.get("RUNNER_PROGRAM") or (
    "runner" if "".join(getattr(sys, "argv", ())[:1]).rpartition("/")[2] == "runner" else "python -m runner"
)


def __getattr__(name: str) -> Any:
    # Late, since workers import this package too, and may have neither Hydra nor pandas.
    if name in __all__:
        return getattr(importlib.import_module("runner.errors" if name == "UsageError" else "runner.runs.python"), name)
    raise AttributeError(f"module 'runner' has no attribute {name!r}")
