"""Starts a worker in any interpreter: `python -P boot.py FD`, or `boot.py rank` under the elastic launcher.

Only this package is made importable, not the folder around it, which may be another environment's site-packages.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    package = Path(__file__).parents[2]
    spec = importlib.util.spec_from_file_location("runner", package / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["runner"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["runner"])

    from runner.machine.processes.child import main
    from runner.machine.processes.rank_child import connect

    main(connect() if sys.argv[1] == "rank" else int(sys.argv[1]))
