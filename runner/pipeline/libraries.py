"""Keeps a process that only runs a folder from spending seconds on libraries that the folder does not need."""

import contextlib
import importlib
import sys
from pathlib import Path

from runner.pipeline.self_check import pinned_versions


def import_as_required(folder: Path) -> None:
    required = pinned_versions(folder)
    if "transformers" in required and "torch" not in required:
        # Loading the model says what to install.
        with contextlib.suppress(ImportError):
            import_transformers_without_torch()


def import_transformers_without_torch() -> None:
    """transformers notes at its import whether there is a PyTorch, and then loads it even for a tokenizer's sake."""
    if "torch" in sys.modules:
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("transformers")
    finally:
        del sys.modules["torch"]
