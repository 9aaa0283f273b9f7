"""The verdict of `decide` is kept in its winner's report, so that the page, the app and a pushed copy show it too."""

from collections.abc import Hashable, Sequence

from runner.results.limits import Limits
from runner.results.row import Row
from runner.results.sections import Outcome, Result, StoredVerdict
from runner.results.verdicts.sizing import size
from runner.results.verdicts.verdict import Subject, Verdict


def to_store(verdict: Verdict, until: str) -> StoredVerdict:
    results = {row.job: result for row, result in verdict.results.items()}
    return StoredVerdict(verdict.limits, results, bool(verdict.best), verdict.confirmed, verdict.out_of_time, until)


def race_of(row: Row) -> Hashable:
    """Equal for the rows that one race could have had."""
    return row.report.folder, row.model


def end_of_race(row: Row) -> str:
    """Empty unless its report holds what a race ended with."""
    race = row.report.race
    if "verdict" in race:
        return race["verdict"].until
    return race["answer"]["until"] if "answer" in race else ""


def raced_with(row: Row, holder: Row) -> bool:
    return race_of(row) == race_of(holder) and row.report.time <= end_of_race(holder)


def restore(holder: Row, rows: Sequence[Row]) -> Verdict:
    """`holder` is the row whose report holds it, and `rows` are those of its folder."""
    stored = holder.report.race["verdict"]
    by_job = {row.job: row for row in rows}
    return Verdict(
        Subject.of(holder),
        stored.limits,
        {by_job[job]: result for job, result in stored.results.items() if job in by_job},
        holder if stored.has_a_best else None,
        size([holder], stored.limits) if stored.limits.sizes_a_service and holder.is_load else {},
        raced=True,
        confirmed=stored.confirmed,
        out_of_time=stored.out_of_time,
    )


def from_words(best: Row, rows: Sequence[Row]) -> Verdict:
    """For a race that an earlier release ran. It stored why a candidate was dropped as text, and no figures."""
    outcomes = {"tied": Outcome.TIED, "slower": Outcome.SLOWER}
    results = {
        row: Result(outcomes[dropped])
        for row in rows
        if (dropped := row.report.race.get("dropped")) in outcomes and Subject.of(row) == Subject.of(best)
    }
    return Verdict(Subject.of(best), Limits(), results | {best: Result(Outcome.CHOSEN)}, best, raced=True)
