"""Runs the model in this folder as it was measured. README.md says how, and pipeline/ holds the code.

python predict.py --help
from predict import Predictor
"""

import hashlib
import importlib.util
import os
import sys
from pathlib import Path

# No library may contact anything.
for switch in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(switch, "1")

# pipeline/ gets a name of its own, so that one program can use several such folders.
_CODE = Path(__file__).resolve().parent / "pipeline" / "__init__.py"
PACKAGE = f"pipeline_{hashlib.sha256(bytes(_CODE)).hexdigest()[:12]}"
if PACKAGE not in sys.modules:
    _spec = importlib.util.spec_from_file_location(PACKAGE, _CODE)
    assert _spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(_spec)

Predictor = importlib.import_module(f"{PACKAGE}.predictor").Predictor
InputError = importlib.import_module(f"{PACKAGE}.records").InputError
ModelError = importlib.import_module(f"{PACKAGE}.records").ModelError

if __name__ == "__main__":
    sys.exit(importlib.import_module(f"{PACKAGE}.command").main())
