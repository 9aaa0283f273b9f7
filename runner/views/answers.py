"""What a table says to ship, for each model and workload. Every view of a table shows these."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from runner.results.limits import Limits
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.table import Table
from runner.results.verdicts.across import across_hardware
from runner.results.verdicts.recommend import recommend
from runner.results.verdicts.stored import end_of_race, from_words, race_of, raced_with, restore
from runner.results.verdicts.verdict import Finding, Subject, Verdict
from runner.status import Status
from runner.views import text
from runner.views.audience import COMMAND_LINE, Audience
from runner.views.caveats import caveats, weighty_warnings
from runner.views.figures import figure_sentences
from runner.views.rivals import rivals_sentence
from runner.views.sections import named_funnels
from runner.views.sentence import subject_title, verdict_sentence


@dataclass(frozen=True)
class Answer:
    """A verdict in words."""

    subject: str
    sentence: str
    # The paragraph beneath it: the choice's figures, and the rows that are tied with it or came close.
    details: str = ""
    caveats: list[str] = field(default_factory=list)
    # The row to ship, if there is one.
    choice: Row | None = None
    tied: list[Row] = field(default_factory=list)
    # The choice's warnings, for a view that does not list those of all rows.
    warnings: list[str] = field(default_factory=list)
    min_agreement: float | None = None
    # Where it chooses among the winners of several kinds of node.
    across: Verdict | None = None


def answer_of(verdict: Verdict, audience: Audience = COMMAND_LINE) -> Answer:
    subject = subject_title(verdict.subject)
    if verdict.raced and (limits := audience.limits(verdict.limits)):
        subject += f", within {text.plain(limits)}"
    ships = verdict.finding == Finding.SHIP or (verdict.raced and verdict.choice is not None)
    return Answer(
        subject,
        verdict_sentence(verdict, audience),
        " ".join([*figure_sentences(verdict), rivals_sentence(verdict, audience)]).strip(),
        caveats(verdict, audience),
        verdict.choice if ships else None,
        verdict.rows(Outcome.TIED) if ships else [],
        weighty_warnings(verdict),
        verdict.limits.agreement,
    )


# Each view of one table asks for them.
@functools.lru_cache(maxsize=1)
def answers(table: Table, audience: Audience = COMMAND_LINE) -> list[Answer]:
    found, rest = [], table.rows
    if suite := _of_a_suite(table, audience):
        found.append(suite)
        rest = [row for row in rest if row.report.kind != "export"]

    decided: list[Verdict] = []
    for best in sorted(filter(end_of_race, rest), key=end_of_race, reverse=True):
        raced = [row for row in table.rows if raced_with(row, best)]
        if "verdict" in best.report.race:
            decided.append(restore(best, raced))
            found.append(answer_of(decided[-1], audience))
        else:
            found.append(_as_worded(best, raced))
        rest = [row for row in rest if not raced_with(row, best)]
    found = [*_across_hardware(decided, audience), *found]

    races: dict[object, list[Row]] = {race_of(row): [] for row in rest if "turns" in row.report.race}
    swept: list[Row] = []
    for row in rest:
        races.get(race_of(row), swept).append(row)
    for raced in races.values():
        found += _of_a_race_without_a_verdict(raced, audience)
    return found + [answer_of(verdict, audience) for verdict in recommend(table, Limits(), swept)]


def tied_rows(table: Table) -> set[Row]:
    return {row for answer in answers(table) if answer.choice and answer.tied for row in (answer.choice, *answer.tied)}


def _across_hardware(verdicts: list[Verdict], audience: Audience) -> Iterator[Answer]:
    """The one answer of races that had the same question, each on its own kind of node."""
    questions: dict[tuple[Subject, Limits], list[Verdict]] = {}
    for verdict in verdicts:
        questions.setdefault((verdict.subject, verdict.limits), []).append(verdict)
    for races in questions.values():
        kinds = {text.plain(race.choice.hardware) for race in races if race.choice}
        is_settled = all(race.finding not in (Finding.DISTURBED, Finding.OUT_OF_TIME) for race in races)
        if is_settled and 1 < len(kinds) == sum(race.choice is not None for race in races):
            answer = answer_of(verdict := across_hardware(races), audience)
            subject = f"{answer.subject}; the best of hardware {', '.join(sorted(kinds))}"
            yield replace(answer, subject=subject, across=verdict)


def _as_worded(best: Row, raced: list[Row]) -> Answer:
    """An earlier release stored the words, and not the figures behind them."""
    stored = best.report.race["answer"]
    answer = answer_of(from_words(best, raced))
    return replace(
        answer,
        subject=answer.subject + (f", within {text.plain(stored['limits'])}" if stored["limits"] else ""),
        sentence=text.plain(stored["sentence"]),
        details=text.plain(stored["rivals"]),
        caveats=list(map(text.plain, stored["doubts"])),
        choice=best if stored["chosen"] else None,
        warnings=[],
        min_agreement=None,
    )


def _of_a_race_without_a_verdict(raced: list[Row], audience: Audience) -> Iterator[Answer]:
    """It was interrupted, or an earlier release ran it. Its limits are unknown, so the fastest row may be no answer."""
    winners = [row for row in raced if row.rank and not row.report.race]
    if not winners or any(row.status == Status.INCOMPLETE or "result" in row.report.race for row in raced):
        sentence = f"Cannot tell: `decide` has not named a winner here. To go on, {audience.run_again}."
        yield Answer(subject_title(Subject.of(raced[0])), sentence)
    else:
        yield from (answer_of(from_words(best, raced), audience) for best in winners)


def _of_a_suite(table: Table, audience: Audience) -> Answer | None:
    if not (funnels := named_funnels(table)):
        return None
    passed = {name: sum(row.status == Status.OK for row in funnel.rows) for name, funnel in funnels.items()}
    first, *others = sorted(funnels, key=lambda name: -passed[name])
    sentence = f"{first} exports and runs {passed[first]} of {text.counted(len(funnels[first].rows), 'model')}"
    if (mean := funnels[first].geometric_mean) and mean.margin:
        sentence += f", with a mean speed-up of {text.times(mean)} on the {funnels[first].common} that all passed"
    rivals = "; ".join(f"{name} {passed[name]} of {len(funnels[name].rows)}" for name in others)
    waiting = sum(row.status == Status.INCOMPLETE for funnel in funnels.values() for row in funnel.rows)
    notes = []
    if waiting:
        notes.append(f"{text.counted(waiting, 'job')} did not end. {audience.resume_the_sweep} before you decide.")
    return Answer("The suite", f"{sentence}.", rivals and f"The others: {rivals}.", notes)
