"""What a table says to ship, for each model and workload. Every view of a table shows these."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.results.report import Report
from runner.results.table import Table
from runner.results.verdicts.race import Outcome
from runner.results.verdicts.ranking import rank_table
from runner.results.verdicts.recommend import Limits, Recommendation, Standing, misses_of, recommend, standing
from runner.results.verdicts.work import CLOSE_AGREEMENT, agreement_of, workload_of
from runner.status import FAULTS, Status
from runner.views import text
from runner.views.candidates import candidate_name, miss_clause
from runner.views.keys import differing_keys
from runner.views.sections import named_funnels
from runner.views.sentence import (
    Namer,
    answer_sentence,
    missing_rows,
    namer,
    ship_sentence,
    subject,
    tie_sentence,
    unproven_answers,
)

_UNFINISHED_RACE = "Cannot tell: `decide` has not named a winner here. Run it again with the same output_dir."


@dataclass(frozen=True)
class Answer:
    subject: str
    sentence: str
    # The rows that are tied with the choice, or came close.
    rivals: str = ""
    doubts: list[str] = field(default_factory=list)
    # The row to ship, if there is one.
    choice: Report | None = None
    tied: list[Report] = field(default_factory=list)
    # The choice's own warnings, for a view that does not list those of all rows.
    warnings: list[str] = field(default_factory=list)


def answers(table: Table) -> list[Answer]:
    if "answers" not in table.derived:
        table.derived["answers"] = list(_answers(table))
    return table.derived["answers"]


def tied_rows(table: Table) -> set[Report]:
    return {report for own in answers(table) if own.choice and own.tied for report in (own.choice, *own.tied)}


def race_subject(report: Report) -> str:
    row = report.row
    return subject(Recommendation(row["model"], report.settings.get("revision"), row["task"], workload_of(report)))


def _answers(table: Table) -> Iterator[Answer]:
    rank_table(table)
    rest = table.reports
    if funnel := _of_a_suite(table):
        yield funnel
        rest = [report for report in rest if report.kind != "export"]
    decided = [report for report in rest if report.race.get("answer")]
    for best in sorted(decided, key=lambda report: str(report.race["answer"]["until"]), reverse=True):
        yield _as_stored(best, [report for report in table.reports if _raced_with(report, best)])
        rest = [report for report in rest if not _raced_with(report, best)]
    races: dict[object, list[Report]] = {_place(report): [] for report in rest if "turns" in report.race}
    others: list[Report] = []
    for report in rest:
        races.get(_place(report), others).append(report)
    for raced in races.values():
        yield from _of_a_race_without_words(raced)
    yield from (_of_a_sweep(table, found) for found in recommend(table, Limits(), others))


def _place(report: Report) -> object:
    return report.folder, report.row["model"]


def _of_a_sweep(table: Table, found: Recommendation) -> Answer:
    name, tied = namer(found, differing_keys(table)), [place.report for place in found.tied]
    doubts, warnings = list(missing_rows(found)), []
    if best := found.best:
        if count := sum(report.status in FAULTS for report in found.current):
            doubts.append(f"{text.counted(count, 'job')} that failed might have been faster.")
        doubts += [*unproven_answers(best, Limits()), *_changed_answers(table, found, name)]
        warnings = [str(own) for own in best.warnings if own.could_change_the_decision]
    sentence = answer_sentence(found, Limits(), name)
    choice = best if best and standing(found, Limits()) == Standing.SHIP else None
    return Answer(subject(found), sentence, tie_sentence(tied, name), doubts, choice, tied if choice else [], warnings)


def _changed_answers(table: Table, found: Recommendation, name: Namer) -> Iterator[str]:
    """A sweep has no limit on the answers, so this names the row that a usual one would choose."""
    assert found.best is not None
    row, floor = found.best.row, Limits(min_agreement=CLOSE_AGREEMENT)
    if row["examples"] and agreement_of(row) is not None and (misses := list(misses_of(row, floor))):
        closer = (own for own in rank_table(table).best_first(found.rows) if not any(misses_of(own.row, floor)))
        other = next(closer, None)
        remedy = f" The fastest that keeps {CLOSE_AGREEMENT:.0%} is {name(other)}." if other else ""
        yield f"It {miss_clause(misses[0], found.best)}.{remedy}"


def _raced_with(report: Report, best: Report) -> bool:
    ended = report.finished_at or report.started_at or ""
    return _place(report) == _place(best) and ended <= str(best.race["answer"]["until"])


def _as_stored(best: Report, raced: list[Report]) -> Answer:
    stored = best.race["answer"]
    return Answer(
        race_subject(best) + (f", within {text.plain(stored['limits'])}" if stored["limits"] else ""),
        text.plain(stored["sentence"]),
        text.plain(stored["rivals"]),
        list(map(text.plain, stored["doubts"])),
        best if stored.get("chosen") else None,
        _tied_with(best, raced),
    )


def _of_a_race_without_words(raced: list[Report]) -> Iterator[Answer]:
    """It was interrupted, or an earlier release ran it. Its limits are unknown, so the fastest row may be no answer."""
    winners = [own for own in raced if not own.race and own.row["rank"]]
    if not winners or any(own.status == Status.INCOMPLETE for own in raced):
        yield Answer(race_subject(raced[0]), _UNFINISHED_RACE)
        return
    for best in winners:
        tied, sentence = _tied_with(best, raced), ship_sentence(best, candidate_name(best))
        yield Answer(race_subject(best), sentence, tie_sentence(tied, candidate_name), [], best, tied)


def _tied_with(best: Report, raced: list[Report]) -> list[Report]:
    return [own for own in raced if own.row["dropped"] == Outcome.TIED and race_subject(own) == race_subject(best)]


def _of_a_suite(table: Table) -> Answer | None:
    if not (funnels := named_funnels(table)):
        return None
    passed = {name: sum(row["status"] == Status.OK for row in funnel.rows) for name, funnel in funnels.items()}
    first, *others = sorted(funnels, key=lambda name: -passed[name])
    sentence = f"{first} exports and runs {passed[first]} of {text.counted(len(funnels[first].rows), 'model')}"
    if (mean := funnels[first].geometric_mean) and mean.margin:
        sentence += f", with a mean speed-up of {text.times(mean)} on the {funnels[first].common} that all passed"
    rivals = "; ".join(f"{name} {passed[name]} of {len(funnels[name].rows)}" for name in others)
    waiting = sum(row["status"] == Status.INCOMPLETE for funnel in funnels.values() for row in funnel.rows)
    doubts = [f"{text.counted(waiting, 'job')} did not end. Resume the sweep before you decide."] if waiting else []
    return Answer("The suite", f"{sentence}.", rivals and f"The others: {rivals}.", doubts)
