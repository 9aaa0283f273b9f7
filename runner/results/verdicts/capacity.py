"""How many requests a second each row can take within some limits: as measured, or else as a simulation predicts."""

import itertools
import math
import statistics
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.results.report import Report, Row, read_samples
from runner.results.stats.estimate import PAIR_SPREAD, Z_95, Estimate
from runner.results.stats.queueing import Curve, Replicas
from runner.results.stats.samples import all_seconds, noted_calls
from runner.results.verdicts.drift import baseline_of
from runner.results.verdicts.work import is_load, is_rankable, load_speed
from runner.schema.load import DEFAULT_LIMIT, POISSON, ResponseLimits

# A prediction allows for calls that take this much more or less time.
PREDICTION = 0.1
# At a fixed rate, two runs of one job may differ by this much in their p95.
_TAIL = 0.2
# How far a baseline's timings differed from job to job while the jobs' own did not.
_BASELINE_ERROR = 0.1


@dataclass(frozen=True)
class Capacity:
    estimate: Estimate
    limits: ResponseLimits
    # False only where real arrivals were sent at this rate, under these limits.
    predicted: bool
    # What it would have been, had the machine run at its usual speed. Rows are ranked by this.
    steady: Estimate
    # The p95 of response time, TTFT and TPOT at a very low rate, where a curve tells.
    idle_ms: Sequence[float | None] = ()


def capacities(reports: Sequence[Report], asked: ResponseLimits) -> dict[Report, Capacity]:
    """A limit that is not `asked` for is the row's own. A row that has nothing to predict from is left out."""
    slowdowns = _slowdowns(reports)
    found = {report: _capacity(report, asked, slowdowns.get(report, 1)) for report in reports}
    return {report: capacity for report, capacity in found.items() if capacity}


def load_speeds(reports: Iterable[Report]) -> dict[Report, Estimate]:
    """What rows under load are ranked by. One that takes no traffic, or less than it was sent, has none."""
    rows = [own for own in reports if is_load(own.row) and is_rankable(own.row) and load_speed(own.row)]
    speeds, slowdowns = {}, _slowdowns(rows)
    for report in rows:
        slowdown = slowdowns.get(report, 1)
        if report.row["capacity_requests_s"] and (found := _capacity(report, ResponseLimits(), slowdown)):
            speeds[report] = found.steady
        elif not report.load.get("overloaded"):
            margin = Z_95 * PAIR_SPREAD if report.row.get("scenario.arrivals") == "closed" else math.log1p(_TAIL)
            speeds[report] = Estimate.around(load_speed(report.row) * slowdown, margin)
    return speeds


def own_limits(row: Row) -> ResponseLimits:
    alone_ms = (row["latency_p50_ms"] or 0) + (row["preprocess_p50_ms"] or 0)
    of_tokens = (row.get(f"scenario.max_{name}_ms") if row["new_tokens"] else None for name in ("ttft", "tpot"))
    return ResponseLimits(row["response_limit_ms"] or DEFAULT_LIMIT * alone_ms, *of_tokens)


def above_zero(capacity: Estimate) -> Estimate:
    """So that ratios can be taken."""
    value = max(capacity.value, 1e-9)
    return Estimate(value, max(capacity.low, value / 100), max(capacity.high, value))


def _slowdowns(reports: Sequence[Report]) -> dict[Report, float]:
    """How much longer than usual the baseline took beside each row."""
    groups: dict[Hashable, dict[Report, float]] = {}
    for report in reports:
        if (key := baseline_of(report)) is not None and (latency := report.row["baseline_latency_p50_ms"] or 0) > 0:
            groups.setdefault(key, {})[report] = latency
    usual = {key: statistics.median(group.values()) for key, group in groups.items()}
    return {report: latency / usual[key] for key, group in groups.items() for report, latency in group.items()}


def _capacity(report: Report, asked: ResponseLimits, slowdown: float) -> Capacity | None:
    row, curve = report.row, report.load.get("curve") or _predicted_curve(report)
    own = own_limits(row)
    given = {
        name: limit for name, limit in vars(asked).items() if limit and (name == "response_ms" or row["new_tokens"])
    }
    limits, on_curve = replace(own, **given), 0.0
    if curve:
        on_curve = _on_curve(curve, limits, 1)
    if limits == own and None not in (measured := [row[f"capacity_{name}"] for name in ("requests_s", "low", "high")]):
        estimate, predicted = Estimate(*measured), not report.load.get("confirmed", True)
    elif curve:
        low, high = (_on_curve(curve, limits, (1 + PREDICTION) ** sign) for sign in (-1, 1))
        estimate, predicted = Estimate(on_curve, low, high), True
    else:
        return None
    # A fixed limit leaves a slower machine less time to queue, so it loses more capacity than speed.
    is_fixed = asked.response_ms or row.get("scenario.max_p95_ms") or limits.ttft_ms or limits.tpot_ms
    factor, doubt = (
        max(_on_curve(curve, limits, own) / on_curve, 0.01) if on_curve and is_fixed else own
        for own in (slowdown, 1 + _BASELINE_ERROR)
    )
    steady = above_zero(Estimate(*(factor * figure for figure in vars(estimate).values())))
    # The baseline's own timing is noisy, so a small correction may be all error.
    steady = steady.widened(min(abs(math.log(factor)), math.log(doubt)))
    return Capacity(estimate, limits, predicted, steady, curve[0][1:] if curve else ())


def _on_curve(curve: Curve, limits: ResponseLimits, faster: float) -> float:
    """The highest rate that meets the limits, on a machine that is `faster` times as fast."""
    points = [
        (
            (rate or 0) * faster,
            max(
                (ms / limit for ms, limit in zip(p95, vars(limits).values(), strict=True) if ms and limit),
                default=math.inf,
            )
            / faster,
        )
        for rate, *p95 in curve
    ]
    if points[-1][1] <= 1:
        return points[-1][0]
    for (higher, missed), (rate, met) in itertools.pairwise(reversed(points)):
        if met <= 1:
            return rate + (higher - rate) * math.log(1 / met) / math.log(missed / met)
    return 0.0


def _predicted_curve(report: Report) -> Curve:
    """From calls that were timed one at a time. A batch that is not full is taken to cost as much as a full one."""
    if is_load(row := report.row) or (samples := read_samples(report)) is None or not samples.job:
        return []
    preprocess_s = (row["preprocess_p50_ms"] or 0) / 1e3
    seconds = np.array(all_seconds(samples.job)) + preprocess_s
    firsts = [note["first_token_s"] for _, note in noted_calls(samples.job) if "first_token_s" in note]
    first_share = (statistics.fmean(firsts) + preprocess_s) / seconds.mean() if firsts else math.nan
    usual_s = np.full(row["batch_size"] or 1, seconds.mean())
    service = Replicas(seconds / seconds.mean(), first_share, row["new_tokens"] or math.nan, usual_s, row["ranks"] or 1)
    return service.curve(POISSON)
