"""What the runtimes' profiles of operators share."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runner.backends.base import Call, Operator


def make_calls(call: Call, count: int) -> None:
    for _ in range(count):
        if call.before:
            call.before()
        call.run()


def summed(timed: Iterable[tuple[str, float]]) -> list[Operator]:
    """From the operator's name and the seconds of each kernel that ran."""
    operators: dict[str, Operator] = {}
    for name, seconds in timed:
        operator = operators.setdefault(name, Operator(name, 0, 0.0))
        operator.count += 1
        operator.seconds += seconds
    return list(operators.values())


def write_trace(trace: Path, events: list[dict[str, Any]]) -> None:
    trace.write_text(json.dumps({"traceEvents": events}))
