"""Steps that profile. They run in processes of their own, after all that is measured."""

import cProfile
import os
import pstats
from pathlib import Path
from typing import Any

from runner.backends.base import Profiles
from runner.errors import Unsupported, trim_paths
from runner.worker.steps import Steps

MOST_ROWS = 25
_CALLS = 5


def python(steps: Steps, of: str, arguments: dict[str, Any], file: str) -> dict[str, Any]:
    """Runs the step `of` under cProfile. Its functions are ranked by their own time."""
    with cProfile.Profile() as profiler:
        steps.run(of, arguments)
    if _is_first_rank():
        profiler.dump_stats(file)
    functions = vars(pstats.Stats(profiler))["stats"]
    rows = [
        (name if path == "~" else f"{name} ({trim_paths(path)}:{line})", calls, own_s)
        for (path, line, name), (_, calls, own_s, *_) in functions.items()
    ]
    return _slowest(rows, 1)


def operators(steps: Steps, file: str) -> dict[str, Any]:
    loaded = steps.state
    if not isinstance(loaded.session, Profiles):
        raise Unsupported("This runtime does not tell its operators' times.")
    # Ranks must make the same number of calls, so they cannot go by their clocks.
    calls = _CALLS if loaded.last_call_s < 0.2 and "RANK" not in os.environ else 1
    trace = Path(file if _is_first_rank() else f"{file}.{os.environ['RANK']}")
    found = loaded.session.profile(loaded.bind_again, calls, trace)
    return _slowest([(operator.name, operator.count, operator.seconds) for operator in found], calls)


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _slowest(rows: list[tuple[str, int, float]], calls: int) -> dict[str, Any]:
    whole = sum(seconds for *_, seconds in rows) or 1.0
    return {
        "rows": [
            {"name": name, "count": round(count / calls), "ms": seconds / calls * 1e3, "share": seconds / whole}
            for name, count, seconds in sorted(rows, key=lambda row: -row[2])[:MOST_ROWS]
        ]
    }
