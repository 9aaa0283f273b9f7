"""NVTX ranges, by which NVIDIA's profilers show a worker's requests and stages."""

import contextlib
from collections.abc import Iterator
from typing import Any


class NvtxRanges:
    """Does nothing until it is switched on."""

    def __init__(self) -> None:
        self._nvtx: Any = None
        self._in_stage = False

    def switch_on(self) -> None:
        import nvtx

        self._nvtx = nvtx

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        with self._nvtx.annotate(name, domain="runner") if self._nvtx else contextlib.nullcontext():
            try:
                yield
            finally:
                self._leave_stage()

    def stage(self, name: str) -> None:
        """It lasts until the next stage, or the end of the step."""
        if self._nvtx:
            self._leave_stage()
            self._nvtx.push_range(name, domain="runner")
            self._in_stage = True

    def _leave_stage(self) -> None:
        if self._in_stage:
            self._nvtx.pop_range(domain="runner")
            self._in_stage = False
