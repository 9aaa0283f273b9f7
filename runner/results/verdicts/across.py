"""One verdict from the races that ran on several kinds of hardware."""

from collections.abc import Sequence
from dataclasses import replace

from runner.results.ranking import Ranking
from runner.results.sections import Outcome, Result
from runner.results.verdicts.recommend import size_a_service
from runner.results.verdicts.verdict import Verdict, choose, complexity, outcomes


def across_hardware(verdicts: Sequence[Verdict]) -> Verdict:
    """That of the race whose winner is the fastest or the cheapest, with the other winners as its rivals."""
    races = {verdict.choice: verdict for verdict in verdicts if verdict.choice}
    if not races:
        return min(verdicts, key=lambda one: (one.best is None, sum(miss.distance for miss in one.misses)))
    winners, first = list(races), next(iter(races.values()))
    if first.limits.sizes_a_service:
        # Each race has proven its winner's answers already.
        limits = replace(first.limits, min_agreement=0, max_accuracy_drop=None)
        final = size_a_service(first.subject, winners, limits)
        best, results = final.best or winners[0], final.results
    else:
        ranking = Ranking(winners)
        fastest_first = ranking.fastest_first(winners)
        best = choose(fastest_first, ranking, complexity)
        placed = outcomes(fastest_first, ranking, best)
        results = {row: Result(placed.get(row, Outcome.UNTIMED), ranking.ratio(row, best)) for row in fastest_first}
    out_of_time = any(verdict.out_of_time for verdict in verdicts)
    return replace(races[best], results={**results, **races[best].results}, out_of_time=out_of_time)
