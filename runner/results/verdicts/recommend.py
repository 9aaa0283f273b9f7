"""Verdicts from stored rows: for each model and workload, the best row within some limits."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from runner.results.columns import SETTINGS
from runner.results.history import model_of
from runner.results.limits import Limits
from runner.results.ranking import Ranking
from runner.results.row import Row
from runner.results.sections import Outcome, Result
from runner.results.table import Table
from runner.results.verdicts.misses import misses_on_resources
from runner.results.verdicts.proven import misses_on_answers
from runner.results.verdicts.sizing import Sizing, requests_for_the_money, size
from runner.results.verdicts.verdict import Subject, Verdict, choose, complexity, outcomes
from runner.results.workload import Workload
from runner.status import MEASURED


def recommend(table: Table, limits: Limits, among: Iterable[Row] | None = None) -> list[Verdict]:
    """`among` are the rows to choose from, where that is not all."""
    models: dict[Hashable, list[Row]] = {}
    for row in table.rows if among is None else among:
        models.setdefault(model_of(row), []).append(row)
    verdicts = []
    for rows in models.values():
        if limits.sizes_a_service:
            served = [row for row in rows if row.report.kind != "training"]
            verdicts += [size_a_service(*group, limits) for group in _by_workload(served, _of_one_request)]
        else:
            verdicts += [
                _judge(*group, limits, table.ranking, {}) for group in _by_workload(rows, lambda row: row.workload)
            ]
    return verdicts


def size_a_service(subject: Subject, rows: Sequence[Row], limits: Limits, chosen: Row | None = None) -> Verdict:
    """`chosen` is the row that a race has settled on."""
    # Predictions from single calls leave out too much to compete with rows that ran under load.
    usable = [row for row in rows if row.is_rankable and not row.outdated]
    usable = [row for row in usable if row.is_load] or usable
    sizes = size(usable, limits)
    if limits.minimise:
        ranking = Ranking(usable, requests_for_the_money(sizes), drifts=False)
    else:
        ranking = Ranking(usable, {row: sizing.capacity.steady for row, sizing in sizes.items()})
    return _judge(subject, rows, limits, ranking, sizes, chosen)


def _judge(
    subject: Subject,
    rows: Sequence[Row],
    limits: Limits,
    ranking: Ranking,
    sizes: Mapping[Row, Sizing],
    chosen: Row | None = None,
) -> Verdict:
    misses = {row: misses_on_resources(row, limits, sizes.get(row)) for row in ranking.fastest_first(rows)}
    # Rows that another limit keeps out are tested last, so that they use up none of the others' risk.
    for row, on_answers in misses_on_answers(sorted(misses, key=lambda row: bool(misses[row])), limits).items():
        misses[row] += on_answers
    fitting = [row for row in misses if not misses[row]]
    best: Row | None
    if chosen:
        best = chosen
    elif not fitting:
        best = min(misses, key=lambda row: sum(miss.distance for miss in misses[row]), default=None)
    elif limits.minimise:  # Of rows that cost the same, the one with the most room comes first.
        best = fitting[0]
    else:
        best = choose(fitting, ranking, complexity)

    results = {row: Result(Outcome.UNTIMED) for row in rows if not row.outdated}
    if best:
        placed = outcomes(fitting, ranking, best)
        for row in misses:
            speed = ranking.ratio(row, best) if best in misses else None
            results[row] = Result(placed.get(row, Outcome.MISSES), speed, misses[row])
    return Verdict(subject, limits, results, best, sizes, [row for row in rows if row.outdated])


def _of_one_request(row: Row) -> Workload:
    """The same for a row under load and for one that was timed one call at a time."""
    work = row.workload.at_any_rate()
    if work.new_tokens or row.generates:
        return replace(work, scenario="generation", strategy=work.strategy or "greedy")
    return replace(work, scenario="inference")


def _by_workload(rows: list[Row], work_of: Callable[[Row], Workload]) -> list[tuple[Subject, list[Row]]]:
    """A job that failed early does not know its task or length, so it joins the jobs that were asked for the same."""
    subjects: dict[Row, Subject] = {}
    known: dict[Subject, None] = {}
    by_request: dict[Hashable, Subject] = {}
    for row in sorted(rows, key=lambda row: (not _knows_its_work(row), row.job)):
        subject, settings = Subject(*model_of(row), row.task, work_of(row)), row.report.settings
        asked = (settings.get(SETTINGS[column]) for column in ("task", "sequence_length", "new_tokens"))
        request = (*asked, _any_length(subject))
        if subject not in known and not _knows_its_work(row):
            subject = by_request.get(request) or next((other for other in known if _may_be(other, subject)), subject)
        known[subject] = None
        by_request.setdefault(request, subject)
        subjects[row] = subject
    groups: dict[Subject, list[Row]] = {}
    for row in rows:
        groups.setdefault(subjects[row], []).append(row)
    return list(groups.items())


def _knows_its_work(row: Row) -> bool:
    return row.status in MEASURED or bool(row.report.shapes)


def _any_length(subject: Subject) -> Workload:
    return replace(subject.workload, length=None, new_tokens=None)


def _may_be(one: Subject, other: Subject) -> bool:
    tasks, lengths = {one.task, other.task} - {None}, {one.workload.length, other.workload.length} - {None}
    new_tokens = {one.workload.new_tokens, other.workload.new_tokens} - {None}
    return _any_length(one) == _any_length(other) and max(len(tasks), len(lengths), len(new_tokens)) < 2
