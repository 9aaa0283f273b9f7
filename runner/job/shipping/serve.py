"""Serves the model in this folder over HTTP, as it was measured. README.md says how, and pipeline/ holds the code.

python serve.py --help
"""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    package = importlib.import_module("predict").PACKAGE
    script = Path(__file__).resolve()
    try:
        server = importlib.import_module(f"{package}.server")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error.name} is missing. Run: pip install -r {script.with_name('requirements-serve.txt')}")
    sys.exit(server.main(script))
