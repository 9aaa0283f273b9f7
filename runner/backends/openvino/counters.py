"""OpenVINO's performance counters."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Kernel:
    operator: str
    node: str
    seconds: float


class Recorder:
    """Stands in for an infer request, and notes the kernels of each inference."""

    def __init__(self, request: Any, kernels: list[Kernel]) -> None:
        self._request, self._kernels = request, kernels
        self._inferences = 0
        self._totals: dict[str, float] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._request, name)

    def infer(self, *arguments: Any, **options: Any) -> Any:
        outputs = self._request.infer(*arguments, **options)
        self._inferences += 1
        for info in self._request.profiling_info:
            if info.status == info.Status.EXECUTED:
                # A counter is the mean over all inferences so far, the cold first one included.
                total = info.real_time.total_seconds() * self._inferences
                seconds = max(total - self._totals.get(info.node_name, 0.0), 0.0)
                self._totals[info.node_name] = total
                self._kernels.append(Kernel(info.node_type, info.node_name, seconds))
        return outputs


def end_to_end(kernels: list[Kernel]) -> list[dict[str, Any]]:
    """Chrome trace events. The counters tell how long each kernel took, but not when."""
    events, start = [], 0.0
    for kernel in kernels:
        span = {"ts": start, "dur": kernel.seconds * 1e6, "pid": 0, "tid": 0}
        events.append({"name": kernel.operator, "ph": "X", "args": {"node": kernel.node}, **span})
        start += span["dur"]
    return events
