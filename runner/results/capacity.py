"""How many requests a second each row can take within some limits: as measured, or else as a simulation predicts."""

import itertools
import math
import statistics
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.results import noise
from runner.results.baselines import baseline_of
from runner.results.report import read_samples
from runner.results.row import Row
from runner.results.stats.estimate import Z_95, Estimate
from runner.results.stats.queueing import Curve, Replicas
from runner.results.stats.samples import all_seconds, noted_calls
from runner.schema.load import DEFAULT_LIMIT, POISSON, ResponseLimits


@dataclass(frozen=True)
class Capacity:
    # Its interval allows for the machine's drift.
    estimate: Estimate
    limits: ResponseLimits
    # False only where real arrivals were sent at this rate, under these limits.
    predicted: bool
    # What it would have been, had the machine run at its usual speed. Rows are ranked by this.
    steady: Estimate
    # The p95 of response time, TTFT and TPOT at a very low rate, where a curve tells.
    idle_ms: Sequence[float | None] = ()

    @property
    def promised(self) -> float:
        return self.estimate.low


def capacities(rows: Sequence[Row], asked: ResponseLimits) -> dict[Row, Capacity]:
    """A limit that is not `asked` for is the row's own. A row that has nothing to predict from is left out."""
    slowdowns = _slowdowns(rows)
    found = {row: _capacity(row, asked, slowdowns.get(row, 1)) for row in rows}
    return {row: capacity for row, capacity in found.items() if capacity}


def load_speeds(rows: Iterable[Row]) -> dict[Row, Estimate]:
    """What rows under load are ranked by. One that takes no traffic, or less than it was sent, has none."""
    rows = [row for row in rows if row.is_load and row.is_rankable and row.load_speed]
    speeds, slowdowns = {}, _slowdowns(rows)
    for row in rows:
        slowdown = slowdowns.get(row, 1)
        if row["capacity_requests_s"] and (found := _capacity(row, ResponseLimits(), slowdown)):
            speeds[row] = found.steady
        elif not row.report.load.get("overloaded"):
            margin = (
                Z_95 * noise.PROCESS_SPREAD
                if row.get("scenario.arrivals") == "closed"
                else math.log1p(noise.TAIL_UNDER_LOAD)
            )
            speeds[row] = Estimate.around(row.load_speed * slowdown, margin)
    return speeds


def limits_of(row: Row) -> ResponseLimits:
    alone_ms = (row["latency_p50_ms"] or 0) + (row["preprocess_p50_ms"] or 0)
    of_tokens = (row.get(f"scenario.max_{name}_ms") if row.new_tokens else None for name in ("ttft", "tpot"))
    return ResponseLimits(row["response_limit_ms"] or DEFAULT_LIMIT * alone_ms, *of_tokens)


def above_zero(capacity: Estimate) -> Estimate:
    """So that ratios can be taken."""
    value = max(capacity.value, 1e-9)
    return Estimate(value, max(capacity.low, value / 100), max(capacity.high, value))


def _slowdowns(rows: Sequence[Row]) -> dict[Row, float]:
    """How much longer than usual the baseline took beside each row."""
    groups: dict[Hashable, dict[Row, float]] = {}
    for row in rows:
        if (key := baseline_of(row)) is not None and (latency := row["baseline_latency_p50_ms"] or 0) > 0:
            groups.setdefault(key, {})[row] = latency
    usual = {key: statistics.median(group.values()) for key, group in groups.items()}
    return {row: latency / usual[key] for key, group in groups.items() for row, latency in group.items()}


def _capacity(row: Row, asked: ResponseLimits, slowdown: float) -> Capacity | None:
    curve, as_run = row.report.load.get("curve") or _predicted_curve(row), limits_of(row)
    given = {name: limit for name, limit in vars(asked).items() if limit and (name == "response_ms" or row.new_tokens)}
    limits = replace(as_run, **given)
    on_curve = _on_curve(curve, limits, 1) if curve else 0.0
    if limits == as_run and row.capacity:
        estimate, predicted = row.capacity, not row.report.load.get("confirmed", True)
        narrow = Estimate(estimate.value, *row.report.load.get("while_measured", (estimate.low, estimate.high)))
    elif curve:
        estimate, narrow = (_allowing(share, curve, limits) for share in (noise.DRIFT, noise.PREDICTION))
        predicted = True
    else:
        return None
    is_fixed = asked.response_ms or row.get("scenario.max_p95_ms") or limits.ttft_ms or limits.tpot_ms

    def gain(faster: float) -> float:
        """A fixed limit leaves a slower machine less time to queue, so it loses more capacity than speed."""
        return max(_on_curve(curve, limits, faster) / on_curve, 0.01) if on_curve and is_fixed else faster

    factor = gain(slowdown)
    steady = above_zero(Estimate(factor * narrow.value, factor * narrow.low, factor * narrow.high))
    # The baseline's own timing is noisy, so a small correction may be all error.
    steady = steady.widened(min(abs(math.log(factor)), math.log(gain(1 + noise.BASELINE))))
    return Capacity(estimate, limits, predicted, steady, curve[0][1:] if curve else ())


def _allowing(share: float, curve: Curve, limits: ResponseLimits) -> Estimate:
    """For calls that take this share more or less time."""
    return Estimate(*(_on_curve(curve, limits, (1 + share) ** sign) for sign in (0, -1, 1)))


def _on_curve(curve: Curve, limits: ResponseLimits, faster: float) -> float:
    """The highest rate that meets the limits, on a machine that is `faster` times as fast."""
    # Each rate, with the greatest of its times as a multiple of that time's limit.
    points = []
    for rate, *times in curve:
        multiples = [ms / limit for ms, limit in zip(times, vars(limits).values(), strict=True) if ms and limit]
        points.append(((rate or 0) * faster, max(multiples, default=math.inf) / faster))
    if points[-1][1] <= 1:
        return points[-1][0]
    for (higher, missed), (rate, met) in itertools.pairwise(reversed(points)):
        if met <= 1:
            return rate + (higher - rate) * math.log(1 / met) / math.log(missed / met)
    return 0.0


def _predicted_curve(row: Row) -> Curve:
    """From calls that were timed one at a time. A batch that is not full is taken to cost as much as a full one."""
    if row.is_load or (samples := read_samples(row.report)) is None or not samples.job:
        return []
    preprocess_s = (row["preprocess_p50_ms"] or 0) / 1e3
    seconds = np.array(all_seconds(samples.job)) + preprocess_s
    firsts = [note["first_token_s"] for _, note in noted_calls(samples.job) if "first_token_s" in note]
    first_share = (statistics.fmean(firsts) + preprocess_s) / seconds.mean() if firsts else math.nan
    usual_s = np.full(row.batch_size or 1, seconds.mean())
    service = Replicas(seconds / seconds.mean(), first_share, row.new_tokens or math.nan, usual_s, row.ranks or 1)
    return service.curve(POISSON)
