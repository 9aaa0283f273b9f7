"""A fixed piece of work that is timed between a job's rounds. It shows how fast the machine was at that moment.

Stored results are compared by it, so it must never change.
"""

import functools
import statistics
import time

import numpy as np

from runner.machine.clock import time_call
from runner.machine.cores import move_to

_REPEATS = 3
_EVERY_S = 0.4


class Yardstick:
    def __init__(self) -> None:
        # Each is about a millisecond.
        self.seconds: list[float] = []
        self._due = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def time(self, core: int | None) -> None:
        move_to(core)
        self.seconds.append(statistics.median(time_call(_work) for _ in range(_REPEATS)))
        self._due = time.monotonic() + _EVERY_S


def _work() -> None:
    # Vector arithmetic and calls from Python, as in a model. It uses no BLAS, whose threads would go on spinning.
    factor, total = _arrays()
    total[:] = 0
    for _ in range(100):
        np.multiply(total, factor, out=total)
        np.add(total, factor, out=total)


@functools.cache
def _arrays() -> np.ndarray:
    return np.full((2, 2**15), 0.5, np.float32)
