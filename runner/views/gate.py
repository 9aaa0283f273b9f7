"""A paired run's gate.md, which is made to be posted on a pull request."""

from collections.abc import Iterator

from runner.results.row import Row
from runner.results.stats.estimate import GateStatus
from runner.results.verdicts.gate import Cause, GatedJob, GateResult
from runner.results.warnings import WarningKind
from runner.status import Status
from runner.views import text
from runner.views.gate_words import AGAINST_THE_LIMIT, job_labels, percent, time_change
from runner.views.remarks import answers_apart, version_differences
from runner.views.sections import Section


def paired_sections(result: GateResult) -> Iterator[Section]:
    if not result.jobs:
        return
    label, rows = job_labels(result.jobs), [job.row for job in result.jobs]
    headings = ["job", "baseline", "baseline ms", "job ms", "change in time (95% interval)"]
    if result.thresholds.time is not None:
        headings.append(f"limit of {percent(result.thresholds.time)}")
    yield Section("Time", headings, [[label(job.row), *_cells(job)][: len(headings)] for job in result.jobs])
    answers = [f"{label(row)}: {words}" for row in rows for words in _answers(row)]
    versions = dict.fromkeys(filter(None, map(version_differences, rows)))
    problems = [f"{label(row)}: {words}" for row in rows for words in _problems(row)]
    paired = any(row.report.baseline for row in rows)
    for title, notes in (
        ("Answers", answers),
        ("Versions, from baseline to job", list(versions) or (["No difference."] if paired else [])),
        ("Errors and warnings", problems),
    ):
        if notes:
            yield Section(title, [], [], notes=notes)


def _cells(job: GatedJob) -> list[str]:
    row, timing = job.row, job.reasons[0]
    times = [text.number(row["baseline_latency_p50_ms"]), text.number(row.latency_ms)]
    if timing.time:
        change = time_change(timing.time)
    else:
        change = row.status if timing.cause == Cause.NOT_OK else timing.cause.replace("_", " ")
    broken = timing.cause == Cause.NOT_OK and timing.status == GateStatus.FAILED
    return [text.baseline_name(row), *times, change, "not ok" if broken else AGAINST_THE_LIMIT[timing.status]]


def _answers(row: Row) -> Iterator[str]:
    if words := answers_apart(row):
        yield words
    if row.status == Status.OK and row.checked:
        yield f"its answers against its own model in PyTorch eager: {text.answers(row)}."
    elif row.status == Status.OK:
        yield "its answers are unchecked."
    if row["accuracy"] is not None:
        yield f"its accuracy is {text.share(row['accuracy'])}."


def _problems(row: Row) -> Iterator[str]:
    if row.status != Status.OK:
        yield f"{row.status} at {row.stage}: {row.error}"
    # The gate judges no percentile, and stops as soon as its own verdict is clear.
    beside_the_point = (WarningKind.FEW_SAMPLES, WarningKind.WIDE_INTERVAL)
    yield from (str(warning) for warning in row.report.warnings if warning.kind not in beside_the_point)
