"""The candidates of a finished `decide`: the winner first, and why each of the others lost."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.table import Table
from runner.results.verdicts.stored import end_of_race, raced_with, restore
from runner.results.verdicts.verdict import Subject
from runner.status import MEASURED
from runner.views import text
from runner.views.candidates import candidate_name, dropped_by_decide, why_dropped
from runner.views.sentence import subject_title


@dataclass(frozen=True)
class Line:
    row: Row
    # None for the winner.
    why_it_lost: str | None
    # As a multiple of the first line's.
    speed: float | None = None

    @property
    def cells(self) -> dict[str, str]:
        row, outcome = self.row, self.why_it_lost or "Winner"
        if row.status not in MEASURED:
            return {"Candidate": candidate_name(row), "Outcome": ": ".join(filter(None, (outcome, row.error)))}
        if row.is_load:
            speed = {"Requests a second": text.capacity(row)}
        elif self.speed:
            speed = {"Relative speed": f"{self.speed:.2f}×"}
        else:
            speed = {row.throughput_unit.replace("samples", "Examples"): text.number(row.throughput)}
        figures = {"p95 ms": text.p95(row), "MiB": text.number(row.memory_mib), "Answers": text.answers(row)}
        return {"Candidate": candidate_name(row), "Outcome": outcome} | speed | figures


@dataclass(frozen=True)
class RaceTable:
    subject: str
    lines: list[Line]

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for line in self.lines for heading in line.cells))


def race_tables(table: Table) -> Iterator[RaceTable]:
    """One for each verdict that `decide` has stored."""
    for row in filter(end_of_race, table.rows):
        raced = [other for other in table.rows if raced_with(other, row)]
        lines = _lines(row, raced) if "verdict" in row.report.race else _lines_as_worded(row, raced)
        yield RaceTable(subject_title(Subject.of(row)), lines)


def _lines(holder: Row, raced: list[Row]) -> list[Line]:
    verdict = restore(holder, raced)
    # A row that ran under load has come further than one that did not.
    rows = sorted(
        (row for outcome in Outcome for row in verdict.rows(outcome)),
        key=lambda row: (row is not verdict.best, not row.is_load),
    )
    lines = []
    for row in rows:
        result = verdict.results[row]
        reason = None if row is verdict.choice else why_dropped(row, result) or "disturbed"
        lines.append(Line(row, reason, result.speed.value if result.speed else None))
    return lines


def _lines_as_worded(best: Row, raced: list[Row]) -> list[Line]:
    """An earlier release stored each reason as text, and no relative speeds."""
    first = None if best.report.race["answer"]["chosen"] else dropped_by_decide(best) or "nearest"
    others = sorted((row for row in raced if row is not best), key=lambda row: -(row.throughput or 0))
    return [Line(best, first), *(Line(row, reason) for row in others if (reason := dropped_by_decide(row)))]
