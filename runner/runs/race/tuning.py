"""The settings that a race tunes one at a time, from the leader, where a sweep would try every combination."""

from collections.abc import Callable, Mapping, Sequence

from runner.backends import make_backend
from runner.results.limits import Limits
from runner.runs.race.candidate import BATCH_SIZE, BATCH_TOKENS, STREAMS, THREADS, Candidate

TUNED = (BATCH_SIZE, STREAMS, BATCH_TOKENS, THREADS)
# Speed rises and then falls along these, so the search can stop at the first value that is no better.
ORDERED = (BATCH_SIZE, BATCH_TOKENS)
# The operations that a core does in a second, roughly, and a GPU. They only choose where the search starts.
_CORE_SPEED, _GPU_SPEED = 1e11, 1e13
# A longer call gains next to nothing, and slows the race.
_LONGEST_CALL_S = 1.0

# The values to try for each key. The race starts from the first.
Values = Mapping[str, Sequence[int | None]]


class Tuning:
    def __init__(self, values: Values, can_batch: Callable[[Candidate], bool] = lambda _: True) -> None:
        self._values, self._can_batch = values, can_batch
        self.keys = [key for key in TUNED if len(values.get(key, ())) > 1]
        self.first = {key: listed[0] for key, listed in values.items() if listed}

    def start(self, candidate: Candidate) -> Candidate:
        return candidate if self._can_batch(candidate) else candidate.changed({BATCH_SIZE: 1})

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


def for_a_pipeline(values: Values, limits: Limits, examples: int, operations: float, threads: int | None) -> Tuning:
    """Starts from the largest batch whose call should end in time.

    `operations` are those of one record. No `threads` means a GPU.
    """
    listed = sorted(filter(None, values[BATCH_SIZE]))
    record_s = operations / (_CORE_SPEED * threads if threads else _GPU_SPEED)
    # A variant that calibrates may have only half of the examples.
    sizes = [size for size in listed if 2 * size <= examples and size * record_s <= _LONGEST_CALL_S] or listed[:1]
    in_time = [size for size in sizes if not limits.max_p95_ms or size * record_s <= limits.max_p95_ms / 1e3]
    start = max(in_time, default=sizes[0])
    if BATCH_TOKENS in values and not limits.are_on_resources:  # More texts can only be sorted better.
        sizes = [start]
    return Tuning({**values, BATCH_SIZE: _starting_from(start, sizes)})


def for_generation(values: Values, limits: Limits, examples: int, *, is_decoder: bool) -> Tuning:
    # A batch is filled with examples, and repeats would only cost time.
    sizes = [size for size in values[BATCH_SIZE] if size and size <= examples] or [1]
    start = min(values[BATCH_SIZE][0] or 1, max(sizes))
    if limits.max_p95_ms or limits.max_ttft_ms or limits.max_tpot_ms:
        start = min(sizes)
    elif not limits.are_on_resources:
        # Each step reads all the weights, so the largest batch usually wins. Every second size leads there sooner.
        sizes = sorted((size for size in sizes if size >= start), reverse=True)[::2]
    values = {**values, BATCH_SIZE: _starting_from(start, sizes)}
    if is_decoder:
        return Tuning(values, lambda candidate: make_backend(candidate.config.backend).batches_prompts)
    return Tuning(values)


def _starting_from(start: int, sizes: Sequence[int]) -> list[int]:
    return list(dict.fromkeys([start, *sizes]))
