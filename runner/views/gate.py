"""What a paired run prints as a gate, and gate.md, which is made to be posted on a pull request."""

from collections.abc import Iterator

from runner.results.stats.estimate import GateStatus
from runner.results.table import build_table
from runner.results.verdicts.gate import GatedJob, GateResult
from runner.results.warnings import WarningKind
from runner.status import Status
from runner.views import gate_words, text
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.markdown import verdict_markdown
from runner.views.remarks import answers_apart, version_differences
from runner.views.sections import Section

# The last line of gate.md. A file without it is never replaced.
MARK = "<!-- Written by runner -->"


def gate_sentence(result: GateResult) -> str:
    limit, verdict = gate_words.percent(result.threshold), result.verdict
    reasons = [f"{label} {_reason(job, limit)}" for label, job in _labelled(result) if job.verdict == verdict]
    if verdict == GateStatus.PASSED and len(reasons) > 1:
        reasons = [f"all {len(reasons)} jobs are at most {limit} slower than their baselines"]
    return gate_words.sentence(verdict, reasons or ["no job ran"])


def gate_markdown(result: GateResult) -> str:
    return f"{verdict_markdown(gate_sentence(result), _sections(result))}\n{MARK}\n"


def _sections(result: GateResult) -> Iterator[Section]:
    if not (jobs := _labelled(result)):
        return
    limit = f"limit of {gate_words.percent(result.threshold)}"
    headings = ["job", "baseline", "baseline ms", "job ms", "change in time (95% interval)", limit]
    yield Section("Time", headings, [[label, *_cells(job)] for label, job in jobs])
    answers = [f"{label}: {words}" for label, job in jobs for words in _answers(job)]
    versions = dict.fromkeys(listed for _, job in jobs if (listed := version_differences(job.row)))
    problems = [f"{label}: {words}" for label, job in jobs for words in _problems(job)]
    paired = any(job.row.report.baseline for _, job in jobs)
    for title, notes in (
        ("Answers", answers),
        ("Versions, from baseline to job", list(versions) or (["No difference."] if paired else [])),
        ("Errors and warnings", problems),
    ):
        if notes:
            yield Section(title, [], [], notes=notes)


def _labelled(result: GateResult) -> list[tuple[str, GatedJob]]:
    differing = differing_keys(build_table(job.row.report for job in result.jobs))
    keys = list(dict.fromkeys(["model", *(key for key in differing if key != "run")]))
    return [(settings_label(job.row, keys), job) for job in result.jobs]


def _cells(job: GatedJob) -> list[str]:
    row, row = job.row, job.row
    times = [text.number(row["baseline_latency_p50_ms"]), text.number(row.latency_ms)]
    if job.time_ratio:
        change = gate_words.change(job.time_ratio)
    else:
        change = row.status if row.status != Status.OK else "disturbed" if row.disturbed else "timed alone"
    broken = job.verdict == GateStatus.FAILED and not job.time_ratio
    return [text.baseline_name(row), *times, change, "not ok" if broken else gate_words.AGAINST_THE_LIMIT[job.verdict]]


def _reason(job: GatedJob, limit: str) -> str:
    row = job.row
    if row.status != Status.OK:
        return f"has the status {row.status}, at {row.stage}"
    if row.disturbed:
        return "was disturbed by other processes, so run it again on a quieter machine"
    if job.time_ratio is None:
        remedy = "see its warning" if row.report.config.get("baseline_backend") else "give it a `baseline`"
        return f"was timed alone, so {remedy}"
    change = f"changes the time by {gate_words.change(job.time_ratio)} against {text.baseline_name(row)}"
    if job.verdict == GateStatus.INCONCLUSIVE:
        return f"{change}, which may be over the limit of {limit}, so raise scenario.max_duration"
    return f"{change}, {gate_words.AGAINST_THE_LIMIT[job.verdict]} the limit of {limit}"


def _answers(job: GatedJob) -> Iterator[str]:
    row = job.row
    if words := answers_apart(row):
        yield words
    if row.status == Status.OK:
        against = f"against its own model in PyTorch eager, the answers are {text.answers(row)}."
        yield against.replace("are same", "are the same") if row.checked else "its answers are unchecked."
    if row["accuracy"] is not None:
        yield f"its accuracy is {text.share(row['accuracy'])}."


def _problems(job: GatedJob) -> Iterator[str]:
    row = job.row
    if row.status != Status.OK:
        yield f"{row.status} at {row.stage}: {row.error}"
    # The gate judges no percentile, and stops as soon as its own verdict is clear.
    beside_the_point = (WarningKind.FEW_SAMPLES, WarningKind.WIDE_INTERVAL)
    yield from (str(warning) for warning in row.report.warnings if warning.kind not in beside_the_point)
