"""The one rule for "faster". Every rank and every verdict follows from it.

Each row gets one speed, so the order is transitive, and any two rows stand in the same order wherever they meet.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from runner.results import noise
from runner.results.baselines import baseline_of, seen_drift
from runner.results.capacity import load_speeds
from runner.results.report import Report
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.stats.estimate import Estimate

T = TypeVar("T")
Candidate = TypeVar("Candidate", contravariant=True)

# A row is compared with at most this many of the rows that it may be tied with.
_MOST_COMPARISONS = 20


class Speeds(Protocol[Candidate]):
    """A table's `Ranking`, or a race's `RelativeSpeeds`."""

    def speed(self, candidate: Candidate, /) -> float:
        """Only the ratio of two means anything."""

    def ratio(self, one: Candidate, other: Candidate, /) -> Estimate:
        """How many times as fast `one` is."""


def tiers(fastest_first: Iterable[T], speeds: Speeds[T]) -> list[list[T]]:
    """Groups of tied candidates. Each joins the group above it, unless one in that group is shown to be faster."""
    groups: list[list[T]] = []
    for candidate in fastest_first:
        if groups and not any(speeds.ratio(other, candidate).low > 1 for other in groups[-1][:_MOST_COMPARISONS]):
            groups[-1].append(candidate)
        else:
            groups.append([candidate])
    return groups


@dataclass
class _Entry:
    speed: float
    speedup: Estimate
    # Equal for rows whose speed-ups are over the same thing.
    baseline: Hashable | None
    sweep: Hashable
    # Whether `speedup` is the speed itself, with an interval that counts against any other row.
    is_absolute: bool = False
    # What `decide` found, for a row of a race.
    outcome: Outcome | None = None


class Ranking:
    def __init__(
        self, rows: Sequence[Row], speeds: Mapping[Row, Estimate] | None = None, *, drifts: bool = True
    ) -> None:
        """`speeds` replace the rows' own, and leave other rows out. Without `drifts`, their intervals cover drift."""
        self._allows_for_drift = drifts
        given = load_speeds(rows) if speeds is None else speeds
        # By report, since a table copies its rows to give them their ranks.
        self._entries: dict[Report, _Entry] = {}
        sweeps: dict[Hashable, dict[Row, Hashable | None]] = {}
        for row in rows:
            if not row.is_rankable:
                continue
            sweep = (row.folder, row.source, row.report.imported.get("file"))
            baseline = baseline_of(row)
            if baseline is not None and row.source:  # A CSV does not say enough to share it with another file.
                baseline = (baseline, sweep)
            if row in given:
                entry = _Entry(given[row].value, given[row], baseline, sweep, is_absolute=True)
            elif speeds is None and not row.is_load and row.raw_speed:
                speedup = row.speedup or Estimate.around(1 if baseline is None else row["speedup"] or 1, 0)
                entry = _Entry(row.raw_speed, speedup, baseline, sweep)
            else:
                continue
            sweeps.setdefault(sweep, {})[row] = baseline
            if entry.speed and not row.outdated:
                self._entries[row.report] = entry
        self._drifts = {sweep: seen_drift(baselines) for sweep, baselines in sweeps.items()}
        self._adopt_races(rows)
        self._scale_by_speedups()

    def fastest_first(self, rows: Iterable[Row]) -> list[Row]:
        """Leaves out the rows that have no rank."""
        ranked = [row for row in rows if row.report in self._entries]
        return sorted(ranked, key=lambda row: (-self.speed(row), row.job, row.processor or "", row.folder or ""))

    def ranks(self, rows: Iterable[Row], together: Callable[[Row], Hashable]) -> dict[Row, int]:
        """Among the rows for which `together` is equal. Tied rows share a rank, and the next is left out: 1, 1, 3."""
        groups: dict[Hashable, list[Row]] = {}
        for row in self.fastest_first(rows):
            groups.setdefault(together(row), []).append(row)
        ranks: dict[Row, int] = {}
        for group in groups.values():
            ahead = 0
            for tier in tiers(group, self):
                ranks |= dict.fromkeys(tier, ahead + 1)
                ahead += len(tier)
        return ranks

    def speed(self, row: Row) -> float:
        return self._entries[row.report].speed

    def ratio(self, one: Row, other: Row) -> Estimate:
        first, second = self._entries[one.report], self._entries[other.report]
        if first.baseline == second.baseline and (first.outcome, second.outcome) == (Outcome.CHOSEN, Outcome.SLOWER):
            # The race may have shown that through a third candidate.
            ratio = first.speedup / second.speedup
            return Estimate(ratio.value, max(ratio.low, math.nextafter(1, 2)), ratio.high)
        if (allowance := self.allowance(one, other)) is None:
            return first.speedup / second.speedup
        margins = [entry.speedup.margin for entry in (first, second) if entry.is_absolute]
        return Estimate.allowing(first.speed / second.speed, allowance).widened(math.hypot(*margins))

    def allowance(self, one: Row, other: Row) -> float | None:
        """For the machine's drift between their timings. None where their speed-ups can be compared."""
        first, second = self._entries[one.report], self._entries[other.report]
        were_paired = first.speedup.margin or second.speedup.margin
        share_a_baseline = first.baseline is not None and first.baseline == second.baseline
        if not self._allows_for_drift or (were_paired and share_a_baseline):
            return None
        seen = [drift for entry in (first, second) if (drift := self._drifts[entry.sweep]) is not None]
        if first.sweep != second.sweep:
            return max([noise.BETWEEN_SWEEPS, *seen])
        return max(noise.BETWEEN_PROCESSES, *seen) if seen else noise.WITHIN_A_SWEEP

    def _adopt_races(self, rows: Sequence[Row]) -> None:
        """A race timed its candidates in turns, so their speeds over its winner's serve as speed-ups."""
        entries = {(row.folder, row.job): self._entries.get(row.report) for row in rows}
        for best in rows:
            stored = best.report.race.get("verdict")
            for job, result in stored.results.items() if stored else ():
                entry = entries.get((best.folder, job))
                if entry and result.speed and not entry.is_absolute:
                    entry.speedup, entry.baseline, entry.outcome = result.speed, best.report, result.outcome

    def _scale_by_speedups(self) -> None:
        """Of the rows that share a baseline, the best keeps its throughput and the others follow by their speed-ups.

        An average of the group would be steadier, but then adding a slow row could change which row is best.
        """
        groups: dict[Hashable, list[_Entry]] = {}
        for entry in self._entries.values():
            if entry.baseline is not None:
                groups.setdefault(entry.baseline, []).append(entry)
        for group in groups.values():
            speedup, speed = max((entry.speedup.value, entry.speed) for entry in group)
            for entry in group:
                entry.speed = speed * (entry.speedup.value / speedup)
