"""What the product does, for the command line, the web app and Python programs. It calls none of them."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    # Late, since these need pandas, which is slow to import.
    if name in ("run", "load", "decide"):
        return getattr(importlib.import_module("runner.api.python"), name)
    raise AttributeError(f"module 'runner.api' has no attribute {name!r}")
