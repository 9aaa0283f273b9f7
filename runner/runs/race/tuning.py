"""The settings that a race tunes one at a time, from the leader, where a sweep would try every combination."""

from collections.abc import Callable, Mapping, Sequence

from runner.runs.race.candidate import BATCH_SIZE, BATCH_TOKENS, STREAMS, THREADS, Candidate

TUNED = (BATCH_SIZE, STREAMS, BATCH_TOKENS, THREADS)
# Speed rises and then falls along these, so the search can stop at the first value that is no better.
ORDERED = (BATCH_SIZE, BATCH_TOKENS)
# The operations that a core does in a second, roughly, and a GPU. They only choose where the search starts.
_CORE_SPEED, _GPU_SPEED = 1e11, 1e13
# A longer call gains next to nothing, and slows the race.
_LONGEST_CALL_S = 1.0


class Tuning:
    def __init__(
        self, values: Mapping[str, Sequence[int | None]], can_batch: Callable[[Candidate], bool] = lambda _: True
    ) -> None:
        self._values, self._can_batch = values, can_batch
        self.keys = [key for key in TUNED if len(values.get(key, ())) > 1]

    def start(self, candidate: Candidate) -> Candidate:
        is_in_vain = BATCH_SIZE in self.keys and not self._can_batch(candidate)
        return candidate.changed({BATCH_SIZE: 1}) if is_in_vain else candidate

    def paths(self, candidate: Candidate, key: str) -> list[list[Candidate]]:
        """Each leads away from the candidate's own value, and is followed for as long as that gains."""
        now, values = candidate.setting(key), self._values[key]
        if key == THREADS and candidate.streams > 1:  # It has gained from a thread for each stream.
            return []
        if key == BATCH_SIZE and not self._can_batch(candidate):
            return []
        if key in ORDERED:
            numbers = sorted(value for value in values if value)
            paths = [[value for value in numbers if value > now], [value for value in numbers[::-1] if value < now]]
            return [[candidate.changed({key: value}) for value in path] for path in paths]
        return [[candidate.changed({key: value})] for value in values if value != now]

    def like(self, candidate: Candidate, other: Candidate) -> Candidate:
        """`candidate` with the settings that were found for `other`."""
        keys = [key for key in self.keys if key != STREAMS or candidate.has_streams]
        return self.start(candidate.changed({key: other.setting(key) for key in keys}))


def first_batch_size(sizes: Sequence[int], operations: float, threads: int | None, max_p95_ms: float | None) -> int:
    """The largest whose call should end in time. `operations` are those of one record; no `threads` means a GPU."""
    speed = _CORE_SPEED * threads if threads else _GPU_SPEED
    seconds = min(_LONGEST_CALL_S, (max_p95_ms or float("inf")) / 1e3)
    return max((size for size in sizes if size * operations <= seconds * speed), default=min(sizes))
