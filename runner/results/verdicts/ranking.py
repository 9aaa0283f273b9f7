"""The one rule for "better". Every view and `recommend` show its result, and rank by nothing else.

Each row gets one speed, so the order is transitive, and any two rows stand in the same order wherever they meet.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from runner.results.report import Report
from runner.results.stats.estimate import Estimate
from runner.results.table import Table
from runner.results.verdicts import drift
from runner.results.verdicts.capacity import load_speeds
from runner.results.verdicts.runs import model_of, outdated
from runner.results.verdicts.work import is_load, is_rankable, like_work, machine_of, raw_speed, speedup_of


@dataclass(frozen=True)
class Place:
    report: Report
    # Tied rows share a rank, and the next rank is left out: 1, 1, 3.
    rank: int
    # The allowance for drift that tied it with the first of its rank. None if their intervals did, or it is the first.
    allowance: float | None = None


@dataclass
class _Entry:
    speed: float
    speedup: Estimate
    # Equal for rows of like work, and for rows that share a baseline.
    work: int
    baseline: int | None
    sweep: Hashable
    # Whether `speedup` is the speed itself, with an interval that counts against any other row.
    is_absolute: bool = False


class Ranking:
    def __init__(
        self, reports: list[Report], speeds: Mapping[Report, Estimate] | None = None, *, drifts: bool = True
    ) -> None:
        """`speeds` replace the rows' own, and leave other rows out. Without `drifts`, their intervals cover drift."""
        self.outdated, self._allows_for_drift = outdated(reports), drifts
        given = load_speeds(reports) if speeds is None else speeds
        self._entries: dict[Report, _Entry] = {}
        numbers: dict[Hashable, int] = {}
        sweeps: dict[Hashable, dict[Report, Hashable | None]] = {}
        for report in reports:
            row, own = report.row, given.get(report) if given else None
            speed = own.value if own else speeds is None and not is_load(row) and raw_speed(row)
            if not speed or not is_rankable(row):
                continue
            sweep = (report.folder or row.get("folder"), row["source"], report.imported.get("file"))
            work = numbers.setdefault(like_work(report), len(numbers))
            # A CSV does not say enough of its baseline to share it with another file.
            shared = drift.baseline_of(report, work)
            baseline = None if shared is None else numbers.setdefault((shared, row["source"] and sweep), len(numbers))
            sweeps.setdefault(sweep, {})[report] = baseline
            if report not in self.outdated:
                speedup = own or speedup_of(row) or Estimate.around(1 if baseline is None else row["speedup"], 0)
                self._entries[report] = _Entry(speed, speedup, work, baseline, sweep, own is not None)
        self._drifts = {sweep: drift.seen_drift(baselines) for sweep, baselines in sweeps.items()}
        self._scale_by_speedups()
        # Of each row that has a rank, its position among them all.
        self.positions = {report: position for position, report in enumerate(sorted(self._entries, key=self._order))}

    def best_first(self, reports: Iterable[Report]) -> list[Report]:
        """Leaves out the rows that have no rank."""
        return sorted(filter(self.positions.__contains__, reports), key=self.positions.__getitem__)

    def speed(self, report: Report) -> float:
        """Of a row that has a rank. Only the ratio of two means anything."""
        return self._entries[report].speed

    def baseline(self, report: Report) -> int | None:
        """Equal for the ranked rows that share a baseline."""
        return entry.baseline if (entry := self._entries.get(report)) else None

    def places_across(self, together: Callable[[Report], Hashable]) -> Iterator[Place]:
        """Each row's place among the rows for which `together` is equal, whatever their batch size and hardware."""
        groups: dict[Hashable, list[Report]] = {}
        for report in self._entries:
            groups.setdefault(together(report), []).append(report)
        return (place for group in groups.values() for place in self.places(group))

    def places_by_work(self, apart: Callable[[Report], Hashable] | None = None) -> Iterator[Place]:
        """Each row's place among the rows of like work. `apart` splits those further."""
        return self.places_across(lambda report: (self._entries[report].work, apart and apart(report)))

    def places(self, reports: Iterable[Report]) -> list[Place]:
        """Best first. A row shares the rank above unless a row of that rank is shown to be faster."""
        places: list[Place] = []
        # The first row of the current rank, and its first row of each baseline.
        head: _Entry | None = None
        firsts: dict[int | None, _Entry] = {}
        for report in self.best_first(reports):
            entry = self._entries[report]
            kin = None if entry.baseline is None else firsts.get(entry.baseline)
            if head is None or self._beats(head, entry) or (kin is not None and self._beats(kin, entry)):
                head, firsts = entry, {}
                places.append(Place(report, len(places) + 1))
            else:
                places.append(Place(report, places[-1].rank, self._allowance(head, entry)))
            firsts.setdefault(entry.baseline, entry)
        return places

    def _order(self, report: Report) -> tuple[float, str, str, str]:
        return -self._entries[report].speed, report.job, machine_of(report) or "", report.folder or ""

    def _scale_by_speedups(self) -> None:
        """Of the rows that share a baseline, the best keeps its throughput and the others follow by their speed-ups.

        An average of the group would be steadier, but then adding a slow row could change which row is best.
        """
        leaders: dict[int, tuple[float, float]] = {}
        for entry in self._entries.values():
            if entry.baseline is not None:
                own = (entry.speedup.value, entry.speed)
                leaders[entry.baseline] = max(leaders.get(entry.baseline, own), own)
        for entry in self._entries.values():
            if entry.baseline is not None:
                speedup, speed = leaders[entry.baseline]
                entry.speed = speed * (entry.speedup.value / speedup)

    def _beats(self, one: _Entry, other: _Entry) -> bool:
        if (allowance := self._allowance(one, other)) is None:
            return (one.speedup / other.speedup).low > 1
        ratio = Estimate.allowing(one.speed / other.speed, allowance)
        return ratio.widened(math.hypot(*(own.speedup.margin for own in (one, other) if own.is_absolute))).low > 1

    def _allowance(self, one: _Entry, other: _Entry) -> float | None:
        """None where their speed-ups can be compared, which needs no allowance."""
        paired = one.speedup.margin or other.speedup.margin
        if not self._allows_for_drift or (paired and one.baseline is not None and one.baseline == other.baseline):
            return None
        seen = [value for entry in (one, other) if (value := self._drifts[entry.sweep]) is not None]
        if one.sweep != other.sweep:
            return max([drift.BETWEEN_SWEEPS, *seen])
        return max(drift.BETWEEN_PROCESSES, *seen) if seen else drift.WITHIN_A_SWEEP


def rank_table(table: Table) -> Ranking:
    """Fills in the columns `rank`, among one model's rows of like work, and `outdated`. A second call costs nothing."""
    if "ranking" not in table.derived:
        ranking = Ranking(table.reports)
        for report in table.reports:
            why = ranking.outdated.get(report)
            report.row["rank"], report.row["outdated"] = None, why and str(why)
        for place in ranking.places_by_work(lambda report: (model_of(report), report.row["task"])):
            place.report.row["rank"] = place.rank
        table.derived["ranking"] = ranking
    return table.derived["ranking"]
