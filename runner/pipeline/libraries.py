"""Keeps a process that only runs a folder from spending seconds on libraries that the folder does not need."""

import importlib
import sys
from pathlib import Path

from runner.pipeline.self_check import pinned_versions


def import_transformers_without_torch(folder: Path) -> None:
    """transformers notes at its import whether there is a PyTorch, and then loads it even for a tokenizer's sake."""
    required = pinned_versions(folder)
    if "transformers" not in required or "torch" in required or "torch" in sys.modules:
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("transformers")
    except ImportError:
        pass  # Loading the model says what to install.
    finally:
        del sys.modules["torch"]
