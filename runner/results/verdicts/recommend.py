"""For each model and workload, the best row within some limits."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from runner.errors import UsageError
from runner.results.report import Report, Row
from runner.results.stats.estimate import exceeds
from runner.results.table import SETTINGS, Table
from runner.results.verdicts.capacity import capacities
from runner.results.verdicts.ranking import Place, Ranking, rank_table
from runner.results.verdicts.runs import model_of
from runner.results.verdicts.sizing import Sizing, thrift
from runner.results.verdicts.work import (
    SAME,
    TRAFFIC,
    Workload,
    agreement_of,
    direction,
    generates,
    is_load,
    is_rankable,
    memory_mib,
    p95_column,
    speedup_of,
    workload_of,
)
from runner.schema.load import CONSTANT, ResponseLimits
from runner.status import MEASURED, Status


@dataclass(frozen=True)
class Limits:
    max_p95_ms: float | None = None
    max_ttft_ms: float | None = None
    max_memory_mib: float | None = None
    min_agreement: float | None = None
    max_tpot_ms: float | None = None
    max_accuracy_drop: float | None = None
    # Requests a second to serve, and "cost" to choose the cheapest row in place of the fastest.
    rate: float | None = None
    minimise: str | None = None

    @property
    def sizes_a_service(self) -> bool:
        return bool(self.rate or self.minimise)

    def as_flags(self) -> str:
        given = ((name.replace("_", "-"), value) for name, value in vars(self).items() if value is not None)
        return " ".join(f"--{name} {str(value).removesuffix('.0')}" for name, value in given)

    def validate(self) -> None:
        """Raises UsageError."""
        for name, value in vars(self).items():
            is_number = isinstance(value, int | float) and math.isfinite(value)
            if name == "minimise":
                is_valid, wanted = value == "cost", '"cost"'
            elif name in ("min_agreement", "max_accuracy_drop"):
                is_valid, wanted = is_number and 0 <= value <= 1, "a share from 0 to 1"
            else:
                is_valid, wanted = is_number and value > 0, "a number above 0"
            if value is not None and not is_valid:
                raise UsageError(f"{name}={value!r}: give {wanted}.")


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


class Standing(Enum):
    """Being first in a table is not enough to be shipped."""

    SHIP = auto()
    UNCHECKED = auto()
    # It had nothing to beat.
    ALONE = auto()
    # Against its own baseline.
    LEVEL = auto()
    SLOWER = auto()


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
    # The best row's speed over the runner-up's.
    lead: float | None = None
    # With a rate or a cost to go by: each row that was considered.
    sizes: dict[Report, Sizing] = field(default_factory=dict)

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


def recommend(table: Table, limits: Limits, among: Iterable[Report] | None = None) -> list[Recommendation]:
    """`among` are the rows to choose from, where that is not all."""
    ranking = rank_table(table)
    models: dict[Hashable, list[Report]] = {}
    for report in table.reports if among is None else among:
        models.setdefault(model_of(report), []).append(report)
    if limits.sizes_a_service:
        served = ([report for report in reports if report.kind != "training"] for reports in models.values())
        return [_size(group, limits) for reports in served for group in _by_workload(reports, _of_one_request)]
    groups = (group for reports in models.values() for group in _by_workload(reports, workload_of))
    return [_choose(group, limits, ranking) for group in groups]


def standing(found: Recommendation, limits: Limits) -> Standing:
    """Of the best row. Within limits, the baseline may be out, and a row that fits is an answer on its own."""
    assert found.best is not None
    row = found.best.row
    if limits == Limits():
        if speedup_of(row) and (word := direction(row)) != "faster":
            return Standing.SLOWER if word else Standing.LEVEL
        if not (speedup_of(row) or found.tied or found.runner_up):
            return Standing.ALONE
    return Standing.SHIP if row["checked"] else Standing.UNCHECKED


def _of_one_request(report: Report) -> Workload:
    """The same for a row under load and for one that was timed one call at a time."""
    work = workload_of(report)
    others = tuple((key, value) for key, value in work.others if key not in TRAFFIC or value == CONSTANT)
    strategy = work.strategy or ("greedy" if work.new_tokens else None)
    return dataclasses.replace(
        work, scenario="generation" if work.new_tokens else "inference", strategy=strategy, others=others
    )


def _size(result: Recommendation, limits: Limits) -> Recommendation:
    """Predictions from single calls leave out too much to compete with rows that ran under load."""
    usable = [report for report in result.current if is_rankable(report.row)]
    usable = [report for report in usable if is_load(report.row)] or usable
    asked = ResponseLimits(limits.max_p95_ms, limits.max_ttft_ms, limits.max_tpot_ms)
    result.sizes = {
        report: Sizing(capacity, limits.rate, report.settings.get("hardware.price_per_hour"))
        for report, capacity in capacities(usable, asked).items()
    }
    if limits.minimise:
        return _choose(result, limits, Ranking(usable, thrift(result.sizes), drifts=False))
    speeds = {report: sizing.capacity.steady for report, sizing in result.sizes.items()}
    return _choose(result, limits, Ranking(usable, speeds))


def _by_workload(reports: list[Report], work_of: Callable[[Report], Workload]) -> list[Recommendation]:
    """A job that failed early does not know its task or length, so it joins the jobs that were asked for the same."""
    groups: dict[tuple[str | None, Workload], Recommendation] = {}
    by_request: dict[Hashable, Recommendation] = {}
    for report in sorted(reports, key=lambda report: (not _knows_its_work(report), report.job)):
        task, work, settings = report.row["task"], work_of(report), report.settings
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


@functools.lru_cache(256)
def _without_length(work: Workload) -> Workload:
    return dataclasses.replace(work, length=None)


def _may_be(group: Recommendation, task: str | None, work: Workload) -> bool:
    if _without_length(group.workload) != _without_length(work):
        return False
    return len({group.task, task} - {None}) < 2 and len({group.workload.length, work.length} - {None}) < 2


def _choose(result: Recommendation, limits: Limits, ranking: Ranking) -> Recommendation:
    judged = [
        (report, list(misses_of(report.row, limits, result.sizes.get(report))))
        for report in ranking.best_first(result.rows)
    ]
    if not judged:
        return result
    if not (fitting := [report for report, misses in judged if not misses]):
        result.best, result.misses = min(judged, key=lambda pair: sum(miss.distance for miss in pair[1]))
        return result
    first, *others = ranking.places(fitting)
    result.best, result.faster = first.report, judged[0] if judged[0][1] else None
    result.tied = [place for place in others if place.rank == 1]
    result.runner_up = next((place.report for place in others if place.rank > 1), None)
    if result.runner_up:
        result.lead = ranking.speed(first.report) / ranking.speed(result.runner_up)
    return result


def misses_of(row: Row, limits: Limits, sizing: Sizing | None = None) -> Iterator[Miss]:
    ours, theirs = row["accuracy"], row["reference_accuracy"]
    if sizing and limits.minimise and sizing.price_per_hour is None:
        yield Miss("the cost", "", None, 0)
    ceilings = (
        *_times(row, limits, sizing),
        ("memory", "MiB", memory_mib(row), limits.max_memory_mib),
        ("the drop in accuracy", "", None if None in (ours, theirs) else theirs - ours, limits.max_accuracy_drop),
    )
    for what, unit, value, limit in ceilings:
        if limit is not None and (value is None or exceeds(value, limit)):
            yield Miss(what, unit, value, limit)
    agreement = agreement_of(row)
    # One made-up input has no neighbours and no order, but equal answers cannot disagree.
    if agreement is None and row["checked"] and row["relative_error"] <= SAME:
        agreement = 1.0
    if limits.min_agreement is not None and (agreement is None or exceeds(limits.min_agreement, agreement)):
        yield Miss("agreement", "", agreement, limits.min_agreement)


def _times(row: Row, limits: Limits, sizing: Sizing | None) -> Iterator[tuple[str, str, float | None, float | None]]:
    """Each time's name, unit, figure and limit."""
    names = ("p95", "time to first token", "time per output token")
    if sizing is None:
        share = "p95" if is_load(row) else "p50"
        yield names[0], "ms", row[p95_column(row)], limits.max_p95_ms
        # Only a generation has tokens to time, and one command may cover other models too.
        if generates(row):
            yield names[1], "ms", row[f"ttft_{share}_ms"], limits.max_ttft_ms
            yield names[2], "ms", row[f"tpot_{share}_ms"], limits.max_tpot_ms
    elif not (capacity := sizing.capacity).estimate.value:
        idle = list(zip(names, capacity.idle_ms, vars(capacity.limits).values(), strict=False))
        missed: list[tuple[str, float | None, float | None]] = [
            (name, ms, limit) for name, ms, limit in idle if ms and limit and exceeds(ms, limit)
        ]
        for name, ms, limit in missed or [(names[0], None, capacity.limits.response_ms)]:
            yield f"{name} at the lowest rate", "ms", ms, limit
