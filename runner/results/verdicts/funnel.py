"""How far a suite's models got on each backend, and why the others stopped."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass

from runner.results.row import Row
from runner.results.stats.estimate import Estimate, geometric_mean
from runner.status import MEASURED, Stage, Status

STEPS = ("models", "run in eager", "exported", "ran", "same answers", "not slower")
# The edges between the buckets of speed-ups.
EDGES = (0.5, 0.9, 1.1, 2.0, 4.0)
# How many of the steps a job that ended in this stage had passed.
_PASSED: dict[str | None, int] = {Stage.EXPORT: 2, Stage.COMPILE: 3, Stage.RUN: 3, Stage.BASELINE: 3, Stage.CHECK: 4}
_CAUSE_LENGTH = 90


@dataclass
class Funnel:
    rows: list[Row]
    # Over the `common` models, which every variant passed.
    geometric_mean: Estimate | None
    common: int

    @property
    def counts(self) -> list[int | None]:
        """The last is None where models got that far but none has a speed-up that counts."""
        passed = [steps_passed(row) for row in self.rows]
        *earlier, not_slower = (sum(count > step for count in passed) for step in range(len(STEPS)))
        return [*earlier, None if earlier[-1] and not _speedups(self.rows) else not_slower]

    @property
    def disturbed(self) -> int:
        """These are in no bucket and no mean, and are not counted as "not slower"."""
        return sum(row.status == Status.OK and row.disturbed for row in self.rows)

    @property
    def buckets(self) -> list[int]:
        places = [bisect.bisect_right(EDGES, speedup.value) for speedup in _speedups(self.rows).values()]
        return [places.count(place) for place in range(len(EDGES) + 1)]

    @property
    def export_seconds(self) -> list[float]:
        """A backend that compiles in its first call writes no file, so that stands in."""
        times = (row["export_s"] if row["export_s"] is not None else row["compile_s"] for row in self.rows)
        return [seconds for seconds in times if seconds is not None]

    @property
    def causes(self) -> list[list[Row]]:
        """The rows that are not ok, by cause; the commonest first."""
        grouped: dict[tuple[object, ...], list[Row]] = {}
        for row in self.rows:
            if row.status != Status.OK:
                grouped.setdefault((row.status, row.stage, cause(row.error or "")), []).append(row)
        return sorted(grouped.values(), key=len, reverse=True)


def funnels(rows: Sequence[Row], keys: Sequence[str]) -> list[Funnel]:
    """One for each combination of `keys`. Of a job that was measured again, the last row counts."""
    variants: dict[tuple[object, ...], dict[str | None, Row]] = {}
    for row in sorted(rows, key=lambda row: row.outdated is None):
        variants.setdefault(tuple(row.get(key) for key in keys), {})[row.model] = row
    speedups = {variant: _speedups(list(members.values())) for variant, members in variants.items()}
    # Otherwise failing a hard model would raise a score.
    common = set.intersection(*map(set, speedups.values())) if speedups else set()
    return [
        Funnel(
            list(members.values()),
            geometric_mean([speedups[variant][model] for model in sorted(common, key=str)]) if common else None,
            len(common),
        )
        for variant, members in variants.items()
    ]


def steps_passed(row: Row) -> int:
    if row.status not in MEASURED:
        # torch.compile has no export before its compilation.
        unexported = row.stage == Stage.COMPILE and row.get("backend.torch_compile")
        return 2 if unexported else _PASSED.get(row.stage, 1)
    if row.status != Status.OK or row["relative_error"] is None:
        return 4
    return 6 if (speedup := _speedup(row)) and speedup.high >= 1 else 5


def cause(message: str) -> str:
    """The start of a message, without the numbers and quoted names in which two models' messages differ.

    An exporter's exception has no code, so its text is all that tells two causes at one stage apart.
    """
    return re.sub(r"'[^' ]*'|\"[^\" ]*\"|0x[0-9a-f]+|[0-9]+(?:[.,×] ?[0-9]+)*", "_", message)[:_CAUSE_LENGTH]


def _speedup(row: Row) -> Estimate | None:
    if row.status != Status.OK or row.disturbed or (speedup := row["speedup"] or 0) <= 0:
        return None
    return row.speedup or Estimate.around(speedup, 0)


def _speedups(rows: list[Row]) -> dict[str | None, Estimate]:
    return {row.model: speedup for row in rows if (speedup := _speedup(row))}
