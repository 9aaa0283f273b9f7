"""Helpers that the backends share for profiling operators."""

import json
from collections.abc import Iterable
from pathlib import Path

from runner.backends.base import Call, Operator
from runner.codec import JsonObject


def make_calls(call: Call, count: int) -> None:
    for _ in range(count):
        if call.before:
            call.before()
        call.run()


def write_profile(trace: Path, events: list[JsonObject], names: Iterable[str]) -> list[Operator]:
    """Writes one Chrome trace event for each kernel, and sums their times by operator. `names` has one per event."""
    trace.write_text(json.dumps({"traceEvents": events}))
    operators: dict[str, Operator] = {}
    for name, event in zip(names, events, strict=True):
        operator = operators.setdefault(name, Operator(name, 0, 0.0))
        operator.count += 1
        operator.seconds += event["dur"] / 1e6
    return list(operators.values())
