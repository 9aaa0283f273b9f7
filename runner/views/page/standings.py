"""Each row's rank and outcome in the leaderboard. They follow the verdicts, so they cannot contradict the answer."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from runner.results.limits import Limits
from runner.results.ranking import Ranking, tiers
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.stats.estimate import Estimate
from runner.results.table import Table
from runner.results.verdicts.recommend import recommend
from runner.results.verdicts.stored import end_of_race, from_words, race_of, raced_with, restore
from runner.results.verdicts.verdict import Finding, Verdict
from runner.views import text
from runner.views.answers import answers
from runner.views.candidates import dropped_by_decide, why_dropped
from runner.views.sections import named_funnels

_FIRST_IN_A_SWEEP = {
    Finding.SHIP: "chosen",
    Finding.UNCHECKED: "fastest",
    Finding.LEVEL_WITH_BASELINE: "level with its baseline",
    Finding.SLOWER_THAN_BASELINE: "its baseline is faster",
}
_REPLACED = "replaced by a later measurement"


@dataclass(frozen=True)
class Standing:
    outcome: str | None
    rank: int | None
    # Its position among the ranked rows of its table. Of tied rows, the chosen one comes first.
    place: int | None


@dataclass(frozen=True)
class _Judged:
    """The rows of one verdict. Only the leaders and the slower ones get a rank."""

    outcomes: Mapping[Row, str | None]
    # The best row, and then those that are tied with it.
    leaders: Sequence[Row] = ()
    slower: Sequence[Row] = ()


def standings(table: Table, board_of: Callable[[Row], Hashable]) -> dict[Row, Standing]:
    """Rows are ranked among those for which `board_of` is equal."""
    judged = list(_judge(table))
    for answer in answers(table):
        if answer.across:
            judged = _joined(judged, answer.across)
    outcomes = {row: words for group in judged for row, words in group.outcomes.items()}
    boards: dict[Hashable, list[_Judged]] = {}
    for group in judged:
        if table.ranking.fastest_first(group.leaders):
            boards.setdefault(board_of(group.leaders[0]), []).append(group)

    found = {row: Standing(text.why_unranked(row) or outcomes.get(row), None, None) for row in table.rows}
    for groups in boards.values():
        ahead = 0
        for tier in _tiers(groups, table.ranking, board_of):
            found |= {row: Standing(outcomes.get(row), ahead + 1, ahead + index) for index, row in enumerate(tier)}
            ahead += len(tier)
    return found


def _judge(table: Table) -> Iterator[_Judged]:
    chosen = {answer.choice for answer in answers(table)}
    rest = table.rows
    for holder in sorted(filter(end_of_race, rest), key=end_of_race, reverse=True):
        raced = [row for row in rest if raced_with(row, holder)]
        yield from _of_a_race(holder, raced, table, has_a_choice=holder in chosen)
        rest = _without(rest, raced)

    unfinished = {race_of(row) for row in rest if "turns" in row.report.race}
    racing = [row for row in rest if race_of(row) in unfinished]
    yield _Judged({row: dropped_by_decide(row) for row in racing if row not in chosen})
    # An early release named its winner in no report.
    yield from (_of_its_choice(from_words(row, racing)) for row in racing if row in chosen)
    rest = _without(rest, racing)

    # A suite has one answer for all its models.
    in_a_suite = [row for row in rest if row.report.kind == "export"] if named_funnels(table) else []
    yield from (_Judged({}, [row]) for row in in_a_suite)
    yield from map(_of_a_sweep, recommend(table, Limits(), _without(rest, in_a_suite)))


def _joined(judged: Sequence[_Judged], verdict: Verdict) -> list[_Judged]:
    """The races on several kinds of node become one, which the winner of them all leads."""
    races = [group for group in judged if group.leaders and group.leaders[0] in verdict.results]
    whole = _of_its_choice(verdict)
    outcomes = {row: words for group in (*races, whole) for row, words in group.outcomes.items()}
    if verdict.limits.minimise:
        outcomes |= {group.leaders[0]: "costs more" for group in races if group.leaders[0] in whole.slower}
    slower = _without([row for group in races for row in (*group.leaders, *group.slower)], whole.leaders)
    return [*(group for group in judged if group not in races), _Judged(outcomes, whole.leaders, slower)]


def _without(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    left_out = set(others)
    return [row for row in rows if row not in left_out]


def _of_a_race(holder: Row, raced: Sequence[Row], table: Table, *, has_a_choice: bool) -> Iterator[_Judged]:
    if "verdict" in holder.report.race:
        verdict = restore(holder, [row for row in table.rows if race_of(row) == race_of(holder)])
        outcomes = {row: why_dropped(row, result) for row, result in verdict.results.items()}
    else:
        verdict = from_words(holder, raced)
        outcomes = {row: words for row in raced if (words := dropped_by_decide(row))}
    yield _Judged({row: _REPLACED for row in raced if row is not holder} | outcomes)
    if has_a_choice:
        yield _of_its_choice(verdict)


def _of_its_choice(verdict: Verdict, first: str | None = "chosen") -> _Judged:
    assert verdict.best is not None
    outcomes = {row: why_dropped(row, result) for row, result in verdict.results.items()} | {verdict.best: first}
    return _Judged(outcomes, [verdict.best, *verdict.rows(Outcome.TIED)], verdict.rows(Outcome.SLOWER))


def _of_a_sweep(verdict: Verdict) -> _Judged:
    if verdict.choice:
        return _of_its_choice(verdict, _FIRST_IN_A_SWEEP.get(verdict.finding))
    return _Judged({row: why_dropped(row, result) for row, result in verdict.results.items()})


@dataclass(frozen=True)
class _AsJudged:
    """A table's speeds, except that a row stays behind the one that it lost to. A race has rounds that no row holds."""

    ranking: Ranking
    lost_to: Mapping[Row, Row]

    def speed(self, row: Row) -> float:
        most = math.nextafter(self.ranking.speed(self.lost_to[row]), 0) if row in self.lost_to else math.inf
        return min(self.ranking.speed(row), most)

    def ratio(self, one: Row, other: Row) -> Estimate:
        return Estimate.around(2, 0) if self.lost_to.get(other) is one else self.ranking.ratio(one, other)


def _tiers(groups: Sequence[_Judged], ranking: Ranking, board_of: Callable[[Row], Hashable]) -> list[list[Row]]:
    """The fastest of a verdict's leaders stands for them all, so that no other model's row comes between them."""
    stands_for: dict[Row, Sequence[Row]] = {}
    lost_to: dict[Row, Row] = {}
    for group in groups:
        fastest = ranking.fastest_first(group.leaders)[0]
        stands_for[fastest] = group.leaders
        # A race for a rate drops its slow candidates on single calls, which are another table's work.
        lost_to |= {row: fastest for row in group.slower if board_of(row) == board_of(fastest)}
    speeds = _AsJudged(ranking, lost_to)
    in_order = sorted(ranking.fastest_first([*stands_for, *lost_to]), key=speeds.speed, reverse=True)
    return [[row for first in tier for row in stands_for.get(first, [first])] for tier in tiers(in_order, speeds)]
