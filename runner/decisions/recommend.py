"""For each model and workload, the fastest row within some limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.decisions import drift
from runner.decisions.compare import latest_runs, paired_ratio
from runner.decisions.work import SAME, Workload, is_rankable, latency_ms, memory_mib, throughput, workload
from runner.results.report import Report, Row
from runner.results.table import Table


@dataclass(frozen=True)
class Limits:
    max_p95_ms: float | None = None
    max_ttft_ms: float | None = None
    max_memory_mib: float | None = None
    min_agreement: float | None = None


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
    workload: Workload
    # The best row or, with `misses`, the nearest. None if no row is ok.
    best: Report | None = None
    misses: list[Miss] = field(default_factory=list)
    # The rows that cannot be told from the best. With each, the drift that decided it; None if the intervals did.
    tied: list[tuple[Report, float | None]] = field(default_factory=list)
    # The fastest row that fits and is clearly slower, and the fastest that is kept out by a limit.
    runner_up: Report | None = None
    faster: tuple[Report, list[Miss]] | None = None
    rows: list[Report] = field(default_factory=list)


def recommend(table: Table, limits: Limits) -> list[Recommendation]:
    groups: dict[tuple[str, object, Workload], list[Report]] = {}
    sweeps: dict[str | None, list[Report]] = {}
    for report in table.reports:
        sweeps.setdefault(report.folder, []).append(report)
    for report in latest_runs(table.reports):
        row = report.row
        groups.setdefault((row["model"], row["task"], workload(row)), []).append(report)
    drifts = {folder: drift.seen_drift(reports) for folder, reports in sweeps.items()}
    found = [
        _choose(Recommendation(model, work, rows=rows), limits, drifts) for (model, _, work), rows in groups.items()
    ]
    # A job that failed early does not know its task or length, and would look like a workload of its own.
    answered = {(item.model, item.workload.scenario) for item in found if item.best}
    return [item for item in found if item.best or (item.model, item.workload.scenario) not in answered]


def speed(row: Row) -> float | None:
    """Its throughput, or for an imported row without one, what its latency implies."""
    latency = latency_ms(row)
    return throughput(row)[0] or (latency and (row["batch_size"] or 1) * (row["new_tokens"] or 1) * 1e3 / latency)


def _choose(result: Recommendation, limits: Limits, drifts: dict[str | None, float | None]) -> Recommendation:
    timed = [report for report in result.rows if is_rankable(report.row) and speed(report.row)]
    judged = [(report, list(_misses(report.row, limits))) for report in sorted(timed, key=lambda item: -_speed(item))]
    if not judged:
        return result
    if not (fitting := [report for report, misses in judged if not misses]):
        result.best, result.misses = min(judged, key=lambda pair: sum(miss.distance for miss in pair[1]))
        return result
    best = result.best = fitting[0]
    result.faster = judged[0] if judged[0][1] else None
    for other in fitting[1:]:
        if (ratio := paired_ratio(best, other)) is not None:
            allowed, tied = None, ratio.low <= 1
        else:
            allowed = _allowed_gap(best, other, drifts)
            tied = _speed(best) / _speed(other) - 1 <= allowed
        if tied:
            result.tied.append((other, allowed))
        result.runner_up = result.runner_up or (None if tied else other)
    return result


def _speed(report: Report) -> float:
    return speed(report.row) or 0.0


def _allowed_gap(one: Report, other: Report, drifts: dict[str | None, float | None]) -> float:
    seen = [value for report in (one, other) if (value := drifts[report.folder]) is not None]
    if one.folder != other.folder or one.row["source"] != other.row["source"]:
        return max([drift.BETWEEN_SWEEPS, *seen])
    return max(seen, default=drift.WITHIN_A_SWEEP)


def _misses(row: Row, limits: Limits) -> Iterator[Miss]:
    ceilings = (
        ("p95", "ms", row["latency_p95_ms"], limits.max_p95_ms),
        ("time to first token", "ms", row["ttft_p50_ms"], limits.max_ttft_ms),
        ("memory", "MiB", memory_mib(row), limits.max_memory_mib),
    )
    for what, unit, value, limit in ceilings:
        # Only a generation has a first token, and one command may cover other models too.
        applies = what != "time to first token" or throughput(row)[1] == "tokens/s"
        if limit is not None and applies and (value is None or value > limit):
            yield Miss(what, unit, value, limit)
    agreement = row["agreement"]
    # Embeddings make no decision, but equal ones cannot disagree.
    if agreement is None and row["checked"] and row["relative_error"] <= SAME:
        agreement = 1.0
    if limits.min_agreement is not None and (agreement is None or agreement < limits.min_agreement):
        yield Miss("agreement", "", agreement, limits.min_agreement)
