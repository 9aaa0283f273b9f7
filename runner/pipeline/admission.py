"""Whether the server takes one more request, or refuses it at once."""

import math
import statistics
from collections import deque

MAX_OPEN_RECORDS = 16_384
# Without a limit on response time, it is the longer of these: seconds, and a multiple of one record's time.
_USUAL_LIMIT_S, _USUAL_LIMIT = 10.0, 5
# The longest wait, as a multiple of the limit. A burst is waited out, since even a rate that meets the limit has some.
_IN_A_BURST, _UNDER_OVERLOAD = 3.0, 0.5
# The load is the work that has arrived over a window of so many limits, as a share of what it can do.
_WINDOW, _SHORTEST_WINDOW_S = 20, 1.0
# Overload begins at the first of these loads, or with a wait beyond a burst's. It lasts until the second.
_OVERLOAD, _RECOVERED = 1.2, 0.8
# A record's time is judged from so many of the latest calls.
_CALLS = 48


class Admission:
    def __init__(self, max_p95_ms: float | None) -> None:
        self._max_p95_ms = max_p95_ms
        # The seconds and the records of each.
        self._calls: deque[tuple[float, int]] = deque(maxlen=_CALLS)
        self._record_s = 0.0
        # The records that were offered, as a sum in which the past fades.
        self._offered = self._offered_at = 0.0
        self._is_overloaded = False

    def note_call(self, seconds: float, records: int) -> None:
        """One stall of the machine would lift a mean until a light load looked like overload. So three means vote."""
        self._calls.append((seconds, records))
        calls, size = list(self._calls), math.ceil(len(self._calls) / 3)
        thirds = (zip(*calls[first : first + size], strict=True) for first in range(0, len(calls), size))
        self._record_s = statistics.median_low(sum(times) / sum(counts) for times, counts in thirds)

    def admits(self, now: float, records: int, ahead: int, slots: int) -> bool:
        """`ahead` records are waiting or being answered, and the replicas take `slots` calls at once."""
        record_s = self._record_s
        limit_s = self._max_p95_ms / 1e3 if self._max_p95_ms else max(_USUAL_LIMIT_S, _USUAL_LIMIT * record_s)
        window_s = max(_WINDOW * limit_s, _SHORTEST_WINDOW_S)
        self._offered = self._offered * math.exp((self._offered_at - now) / window_s) + records
        self._offered_at = now
        if not slots or ahead + records > MAX_OPEN_RECORDS:
            return False
        load, wait_s = self._offered * record_s / (window_s * slots), ahead * record_s / slots
        if load > _OVERLOAD or wait_s > _IN_A_BURST * limit_s:
            self._is_overloaded = True
        elif load < _RECOVERED:
            self._is_overloaded = False
        return ahead < slots or not self._is_overloaded or wait_s <= _UNDER_OVERLOAD * limit_s
