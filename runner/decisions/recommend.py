"""For each model and workload, the best row within some limits."""

import dataclasses
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from runner.decisions.ranking import Place, Ranking, rank_table
from runner.decisions.runs import model_of
from runner.decisions.work import SAME, Workload, memory_mib, throughput, workload
from runner.results.report import Report, Row
from runner.results.table import SETTINGS, Table
from runner.stats.estimate import exceeds
from runner.status import MEASURED, Status


@dataclass(frozen=True)
class Limits:
    max_p95_ms: float | None = None
    max_ttft_ms: float | None = None
    max_memory_mib: float | None = None
    min_agreement: float | None = None
    max_tpot_ms: float | None = None
    max_accuracy_drop: float | None = None


@dataclass(frozen=True)
class Miss:
    what: str
    unit: str
    # None if it was not measured.
    value: float | None
    limit: float

    @property
    def distance(self) -> float:
        return 1e6 if self.value is None else abs(math.log(max(self.value, 1e-9) / max(self.limit, 1e-9)))


@dataclass
class Recommendation:
    model: str
    revision: str | None
    task: str | None
    workload: Workload
    rows: list[Report] = field(default_factory=list)
    # The best row or, with `misses`, the nearest. None if no row has a rank.
    best: Report | None = None
    misses: list[Miss] = field(default_factory=list)
    # The rows that fit and cannot be told from the best.
    tied: list[Place] = field(default_factory=list)
    # The best row that fits and is clearly slower, and the best that is kept out by a limit.
    runner_up: Report | None = None
    faster: tuple[Report, list[Miss]] | None = None

    @property
    def choice(self) -> Report | None:
        return None if self.misses else self.best

    @property
    def current(self) -> list[Report]:
        return [report for report in self.rows if not report.row["outdated"]]

    @property
    def unfinished(self) -> list[Report]:
        return [report for report in self.current if report.status == Status.INCOMPLETE]

    @property
    def disturbed(self) -> list[Report]:
        return [report for report in self.current if report.status == Status.OK and report.disturbed]


def recommend(table: Table, limits: Limits) -> list[Recommendation]:
    ranking = rank_table(table)
    models: dict[Hashable, list[Report]] = {}
    for report in table.reports:
        models.setdefault(model_of(report), []).append(report)
    return [_choose(group, limits, ranking) for reports in models.values() for group in _by_workload(reports)]


def _by_workload(reports: list[Report]) -> list[Recommendation]:
    """A job that failed early does not know its task or length, so it joins the jobs that were asked for the same."""
    groups: dict[tuple[str | None, Workload], Recommendation] = {}
    by_request: dict[Hashable, Recommendation] = {}
    for report in sorted(reports, key=lambda report: (not _knows_its_work(report), report.job)):
        task, work, settings = report.row["task"], workload(report.row), report.settings
        request = (settings.get("task"), settings.get(SETTINGS["sequence_length"]), _without_length(work))
        group = groups.get((task, work))
        if group is None and not _knows_its_work(report):
            group = by_request.get(request) or next((own for own in groups.values() if _may_be(own, task, work)), None)
        if group is None:
            group = groups[task, work] = Recommendation(*model_of(report), task, work)
        by_request.setdefault(request, group)
        group.rows.append(report)
    order = {report: place for place, report in enumerate(reports)}
    return sorted(groups.values(), key=lambda group: min(map(order.__getitem__, group.rows)))


def _knows_its_work(report: Report) -> bool:
    return report.status in MEASURED or bool(report.shapes)


def _without_length(work: Workload) -> Workload:
    return dataclasses.replace(work, length=None)


def _may_be(group: Recommendation, task: str | None, work: Workload) -> bool:
    if _without_length(group.workload) != _without_length(work):
        return False
    return len({group.task, task} - {None}) < 2 and len({group.workload.length, work.length} - {None}) < 2


def _choose(result: Recommendation, limits: Limits, ranking: Ranking) -> Recommendation:
    judged = [(report, list(_misses(report.row, limits))) for report in ranking.best_first(result.rows)]
    if not judged:
        return result
    if not (fitting := [report for report, misses in judged if not misses]):
        result.best, result.misses = min(judged, key=lambda pair: sum(miss.distance for miss in pair[1]))
        return result
    first, *others = ranking.places(fitting)
    result.best, result.faster = first.report, judged[0] if judged[0][1] else None
    result.tied = [place for place in others if place.rank == 1]
    result.runner_up = next((place.report for place in others if place.rank > 1), None)
    return result


def _misses(row: Row, limits: Limits) -> Iterator[Miss]:
    # Only a generation has tokens to time, and one command may cover other models too.
    generates = throughput(row)[1] == "tokens/s"
    ours, theirs = row["accuracy"], row["reference_accuracy"]
    ceilings = (
        ("p95", "ms", row["latency_p95_ms"], limits.max_p95_ms),
        ("time to first token", "ms", row["ttft_p50_ms"], limits.max_ttft_ms if generates else None),
        ("time per output token", "ms", row["tpot_p50_ms"], limits.max_tpot_ms if generates else None),
        ("memory", "MiB", memory_mib(row), limits.max_memory_mib),
        ("the drop in accuracy", "", None if None in (ours, theirs) else theirs - ours, limits.max_accuracy_drop),
    )
    for what, unit, value, limit in ceilings:
        if limit is not None and (value is None or exceeds(value, limit)):
            yield Miss(what, unit, value, limit)
    agreement = row["agreement"]
    # One made-up input has no neighbours and no order, but equal answers cannot disagree.
    if agreement is None and row["checked"] and row["relative_error"] <= SAME:
        agreement = 1.0
    if limits.min_agreement is not None and (agreement is None or exceeds(limits.min_agreement, agreement)):
        yield Miss("agreement", "", agreement, limits.min_agreement)
