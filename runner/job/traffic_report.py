"""What a report says of a job under load: its figures, its `load` section and its warnings."""

import math
from collections.abc import Iterator

import numpy as np

from runner.backends import make_backend
from runner.job.job import Job
from runner.job.methods.load import LoadResult
from runner.models.checks.answers import Comparison
from runner.models.checks.under_load import CHECKED
from runner.results.report import Metrics
from runner.results.sections import LoadSection
from runner.results.stats import traffic
from runner.results.stats.traffic import WITHIN, column, load_metrics, percentile, times_of
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.load import LoadOptions

# From this share of the response time on, the sender's lateness changes the result.
_LATE = 0.2


def traffic_metrics(job: Job, result: LoadResult, answers: Comparison | None) -> Metrics:
    assert job.traffic is not None
    sees_the_queue = not (make_backend(job.subject.backend).batches_requests or job.traffic.through_server)
    metrics: Metrics = load_metrics(result.reported, result.limits, sees_the_queue=sees_the_queue)
    if result.capacity:
        metrics |= traffic.capacity_metrics(result.capacity, result.reported, job.hardware.price_per_hour)
    if answers:
        metrics[traffic.CHECKED_REQUESTS.name] = answers.scores.get(CHECKED)
        metrics[traffic.LOAD_RELATIVE_ERROR.name] = answers.relative_error
        metrics[traffic.LOAD_AGREEMENT.name] = answers.agreement
    return metrics


def load_section(result: LoadResult) -> LoadSection:
    rates = dict.fromkeys(run.rate for run in result.runs if run.rate)
    groups = [[run for run in result.runs if run.rate == rate] for rate in rates] or [result.reported]
    measured = [load_metrics(runs, result.limits, sees_the_queue=False) for runs in groups]
    section = LoadSection(
        curve=result.curve,
        measured=[[figures[traffic.OFFERED.name], figures[traffic.RESPONSE_P95.name]] for figures in measured],
        overloaded=any(run.overloaded for run in result.reported),
        confirmed=result.confirmed,
        seconds=round(result.seconds, 1),
    )
    if result.while_measured:
        section["while_measured"] = [result.while_measured.low, result.while_measured.high]
    return section


def traffic_warnings(options: LoadOptions, result: LoadResult, metrics: Metrics) -> Iterator[JobWarning]:
    runs, capacity = result.reported, result.capacity
    requests = metrics[traffic.REQUESTS.name]
    if capacity and not capacity.value:
        remedy = "Raise the limit, or use a faster model or backend."
        yield JobWarning(WarningKind.NO_CAPACITY, f"Its capacity is 0: {_why_no_capacity(result)}.", remedy)
        return
    if capacity and not result.confirmed:
        message = "Time ran out before real arrivals had confirmed the capacity, so it rests on the simulation."
        yield JobWarning(WarningKind.UNCONFIRMED, message, "Raise scenario.max_duration, or use a quieter machine.")
    if stopped := next((run for run in runs if run.overloaded), None):
        message = (
            f"It was overloaded: its queue kept growing, so the run was stopped after {stopped.seconds:.1f} s. "
            "Unfinished requests count as missing every limit."
        )
        yield JobWarning(WarningKind.OVERLOADED, message, "Lower scenario.rate, or set it to auto.")
    if failing := [run for run in runs if run.errors]:
        message = f"{sum(run.errors for run in failing):,} of {requests:,} requests failed."
        yield JobWarning(WarningKind.FAILED_REQUESTS, message, f"The first: {failing[0].error}")
    if _measured_the_sender(result):
        message = (
            f"This row measured the sender as much as the model: requests left up to "
            f"{metrics[traffic.SEND_LAG_P99.name]:.2g} ms late (p99), which counts in their response time."
        )
        yield JobWarning(WarningKind.SLOW_SENDER, message, "Read its figures as the least that the model can do.")
    tokens = traffic.mean_new_tokens(runs)
    if 0 < tokens < options.new_tokens and not options.through_server:
        message = f"The server stopped early, after {tokens:.1f} tokens on average, so its requests were less work."
        remedy = "Lower scenario.new_tokens, or make it go on with backend.extra_body."
        yield JobWarning(WarningKind.STOPPED_EARLY, message, remedy)
    if requests < traffic.RESPONSE_P95.min_samples:
        message = f"Too few requests for a steady p95, which needs {traffic.RESPONSE_P95.min_samples}."
        yield JobWarning(WarningKind.FEW_SAMPLES, message, "Raise scenario.duration and scenario.max_duration.")


def _why_no_capacity(result: LoadResult) -> str:
    if result.reported[0].rate is not None:
        return "more than 5% of its requests miss the limits, even at a low rate"
    times, names = times_of(result.reported), ("a response time", "a TTFT", "a TPOT")
    for name, seconds, limit in zip(names, vars(times).values(), vars(result.limits).values(), strict=True):
        p95_ms = percentile(seconds, WITHIN) * 1e3
        if limit and limit < p95_ms < math.inf:
            return f"even one request at a time has {name} of {p95_ms:,.4g} ms (p95), and the limit is {limit:,.4g} ms"
    return "even one at a time, more than 5% of its requests fail or miss a limit"


def _measured_the_sender(result: LoadResult) -> bool:
    lag, response = column(result.reported, "lag_s"), times_of(result.reported).response
    ended = np.isfinite(response)
    if not ended.any():
        return False
    # Time in the queue would hide a sender that is the very cause of it.
    service = (column(result.reported, "end_s") - column(result.reported, "start_s") + lag)[ended]
    return bool(lag[ended].mean() > _LATE * service.mean())
