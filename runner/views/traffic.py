"""Words for capacities, machines and costs."""

from collections.abc import Iterator

from runner.codec import JsonObject
from runner.results import noise
from runner.results.capacity import Capacity
from runner.results.row import Row
from runner.results.verdicts.sizing import Sizing
from runner.schema.load import ResponseLimits
from runner.views import text


def limits_in_words(limits: ResponseLimits) -> str:
    names = ("a p95", "a TTFT", "a TPOT")
    parts = [f"{name} of {limit:,.4g} ms" for name, limit in zip(names, vars(limits).values(), strict=True) if limit]
    return " and ".join(parts)


def sizing_figures(sizing: Sizing) -> dict[str, str]:
    capacity = text.ranged(sizing.capacity.estimate)
    return {
        "measured /s": "" if sizing.capacity.predicted else capacity,
        "predicted /s": capacity if sizing.capacity.predicted else "",
        "machines": text.number(sizing.machines),
        "cost /million": text.number(sizing.cost_per_million),
    }


def sizing_clause(sizing: Sizing) -> str:
    """Follows "Ship X:"."""
    within = f"within {limits_in_words(sizing.capacity.limits)}"
    if count := sizing.machines:
        takes = f"{text.counted(count, 'machine')} {'takes' if count == 1 else 'take'}"
        return f"{takes} {sizing.rate:,g} requests a second {within}"
    return f"its capacity {within} is {text.number(sizing.capacity.promised)} requests a second"


def capacity_sentence(sizing: Sizing) -> str:
    capacity = sizing.capacity
    found = f"{'is predicted to take' if capacity.predicted else 'took'} {text.number(capacity.estimate.value)}"
    return f"One machine {found} requests a second; to allow for drift, count on {text.number(capacity.promised)}."


def cost_sentence(sizing: Sizing) -> str:
    """Empty without a price."""
    if sizing.cost_per_hour is None:
        return ""
    hourly, million = text.number(sizing.cost_per_hour), text.number(sizing.cost_per_million)
    return f"It costs {hourly} an hour, or {million} per million requests."


def capacity_caveats(row: Row, capacity: Capacity) -> Iterator[str]:
    if row.is_load and row.backend != "endpoint" and not row.get("scenario.through_server"):
        yield "Its capacity leaves out a server's own work. Include it with `inputs` and scenario.through_server=true."
    if not capacity.predicted:
        return
    source = "its runs under load at other rates or limits" if row.is_load else "calls timed one at a time"
    if row["capacity_requests_s"] is not None and not row.report.load.get("confirmed"):
        yield "Its capacity is predicted: time ran out before real arrivals had confirmed it."
        return
    yield (
        f"Its capacity is predicted from {source}, with an allowance of {noise.DRIFT:.0%} on their time. "
        f"Measure it with scenario=load scenario.max_p95_ms={capacity.limits.response_ms:.4g}."
    )


def sizing_json(sizing: Sizing) -> JsonObject:
    estimate = sizing.capacity.estimate
    return {
        "capacity_requests_s": estimate.value,
        "capacity_low": estimate.low,
        "capacity_high": estimate.high,
        "predicted": sizing.capacity.predicted,
        "machines": sizing.machines,
        "machines_at_capacity_low": sizing.machines,
        "cost_per_hour": sizing.cost_per_hour,
        "cost_per_million": sizing.cost_per_million,
    }
