"""A gate's verdict in words. Only a gate that passed may print that word."""

from collections.abc import Callable, Iterable, Sequence

from runner.results.row import Row
from runner.results.stats.estimate import GateStatus
from runner.results.table import build_table
from runner.results.verdicts.evidence import Basis, TimeRatio
from runner.results.verdicts.figures import Figure, FigureChange
from runner.results.verdicts.gate import Cause, GatedJob, GateResult, Reason, Thresholds
from runner.results.verdicts.loss import Loss
from runner.views import text
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.markdown import verdict_markdown
from runner.views.sections import Section

# Of one job or figure, in a table.
AGAINST_THE_LIMIT = {
    GateStatus.PASSED: "within",
    GateStatus.FAILED: "over",
    GateStatus.INCONCLUSIVE: "cannot tell",
    None: "",
}
_MOST_REASONS = 3
_OF_A_JOB = {
    Cause.NOT_OK: "has the status {row.status}, at {row.stage}",
    Cause.NEW_FAILURE: "was ok, and its status is now {row.status}",
    Cause.STILL_FAILING: "is ok on neither side",
    Cause.DISTURBED: "was disturbed by other processes, so run it again on a quieter machine",
    Cause.NOT_TIMED: "lacks a valid time in OLD or NEW",
    Cause.SAME_MEASUREMENT: "is one and the same measurement in OLD and NEW",
    Cause.SAME_NUMBERS: "computes the same numbers",
    Cause.OTHER_NUMBERS: "changes its outputs by a relative error of {error}, and has no answers to count",
    Cause.NOT_COMPARED: "has no answers that can be compared with its baseline's, so see its warnings",
    Cause.NO_QUALITY: "lacks a figure for --max-accuracy-drop on one side, so give both models inputs with labels",
    Cause.OTHER_REFERENCE: (
        "has other weights or examples in NEW, and only a run with baseline_model=OLD_MODEL shows which answers changed"
    ),
}
_OF_THE_GATE = {
    Cause.NO_JOB: "no job ran",
    Cause.NESTED_FOLDERS: "one folder lies inside the other, which holds no other jobs",
    Cause.NOTHING_IN_COMMON: "OLD and NEW have no job in common, so run the same command for both",
    Cause.NOTHING_OK: "no job is ok on both sides",
    Cause.NOTHING_MEASURED_AGAIN: (
        "OLD and NEW hold the same measurements, so measure the change into a folder of its own"
    ),
    Cause.FIGURE_NOT_MEASURED: "no job has an {figure.figure} to judge",
    Cause.UNREADABLE_OLD: "{reports} in OLD cannot be read",
    Cause.UNREADABLE_NEW: "{reports} in NEW cannot be read",
    Cause.UNMATCHED: "{jobs} had no match",
}
Labels = Callable[[Row], str]


def gate_sentence(result: GateResult) -> str:
    return f"{result.status.capitalize()}: {_reasons(result)}"


def gate_markdown(result: GateResult, sections: Iterable[Section]) -> str:
    return verdict_markdown(f"{result.status.capitalize()}:", _reasons(result), sections)


def _reasons(result: GateResult) -> str:
    """What decided, and then any change in the answers that this has left unsaid."""
    status, label = result.status, job_labels(result.jobs)
    of_jobs = [(job.row, reason) for job in result.jobs for reason in job.reasons]
    deciding = [(row, reason) for row, reason in of_jobs if reason.status == status]

    def words(reasons: Iterable[tuple[Row, Reason]]) -> list[str]:
        clauses = (f"{label(row)} {_job_clause(reason, row, result.thresholds)}" for row, reason in reasons)
        return list(dict.fromkeys(clauses))

    clauses = [_gate_clause(reason) for reason in result.reasons if reason.status == status]
    judged = sum(job.status == status for job in result.jobs)
    if status == GateStatus.PASSED and judged > 1:
        clauses.append(f"all {judged} jobs are within the limits")
    elif not any(reason.cause == Cause.NOTHING_MEASURED_AGAIN for reason in result.reasons):
        clauses += words(deciding)
    clauses = _shortened(clauses)
    changed = [(row, reason) for row, reason in of_jobs if _shows_other_answers(reason)]
    changed.sort(key=lambda pair: -pair[1].loss.mean if pair[1].loss else 0)
    clauses += _shortened([clause for clause in words(changed) if clause not in clauses])
    clauses += [_gate_clause(reason) for reason in result.reasons if reason.status is None]
    return text.plain("; ".join(clauses) + ".")


def _shows_other_answers(reason: Reason) -> bool:
    if reason.cause == Cause.CHANGED_ANSWERS and reason.loss:
        return reason.loss.mean > 0
    return reason.cause in (Cause.OTHER_NUMBERS, Cause.CHANGED_WITHIN_BOUNDS, Cause.OTHER_REFERENCE)


def job_labels(jobs: Sequence[GatedJob]) -> Labels:
    """The model, and whatever tells the jobs apart."""
    differing = differing_keys(build_table(job.row.report for job in jobs))
    keys = ["model", *(key for key in differing if key not in ("model", "run") and not key.startswith("versions."))]
    return lambda row: settings_label(row, keys) or text.plain(row.job)


def time_change(ratio: TimeRatio) -> str:
    """With its 95% interval. An allowance for drift is no interval, so it is left out."""
    times = ratio.estimate
    change = f"{times.value - 1:+.1%}"
    return change if ratio.allowance else f"{change} ({times.low - 1:+.1%} to {times.high - 1:+.1%})"


def figure_value(figure: Figure, value: float | None) -> str:
    if value is None:
        return "none"
    if figure.is_share:
        return text.share(value)
    return f"{text.number(value)} {'MiB' if figure == Figure.MEMORY else 'ms'}"


def percent(share: float) -> str:
    return f"{share * 100:g}%"


def _shortened(clauses: list[str]) -> list[str]:
    more = len(clauses) - _MOST_REASONS
    return [*clauses[:_MOST_REASONS], f"and {more} more"] if more > 0 else clauses


def _gate_clause(reason: Reason) -> str:
    reports, jobs = text.counted(reason.count, "report"), text.counted(reason.count, "job")
    return _OF_THE_GATE[reason.cause].format(figure=reason.figure, reports=reports, jobs=jobs)


def _job_clause(reason: Reason, row: Row, thresholds: Thresholds) -> str:
    """It follows the job's name."""
    if reason.time:
        return _time_clause(reason.time, reason.status, row, percent(thresholds.time or 0))
    if reason.figure:
        return _figure_clause(reason.figure)
    if reason.loss:
        return _loss(reason.loss, row) + _against_its_limit(reason, reason.loss, row, thresholds)
    if reason.cause == Cause.TIMED_ALONE:
        remedy = "see its warning" if row.report.config.get("baseline_backend") else "give it a `baseline`"
        return f"was timed alone, so {remedy}"
    return _OF_A_JOB[reason.cause].format(row=row, error=text.number(row["baseline_relative_error"]))


def _time_clause(ratio: TimeRatio, status: GateStatus | None, row: Row, limit: str) -> str:
    change = f"changes the time by {time_change(ratio)}"
    if ratio.basis == Basis.TURNS:
        change += f" against {text.baseline_name(row)}"
    if status != GateStatus.INCONCLUSIVE:
        return f"{change}, {AGAINST_THE_LIMIT[status]} the limit of {limit}"
    if ratio.allowance:
        return f"{change}, which drift may put on either side of the limit of {limit}"
    return f"{change}, which may be over the limit of {limit}, so raise scenario.max_duration"


def _loss(loss: Loss, row: Row) -> str:
    inputs = text.counted(loss.count, "example") if loss.count else "made-up inputs"
    if loss.figure:
        old, new = text.number(row["baseline_quality"]), text.number(row[loss.figure.name])
        return f"goes from {old} to {new} in {loss.figure.word} on {inputs}"
    share = _rounded(loss.mean) if loss.mean else "none"
    if loss.at_most is not None and _rounded(loss.at_most) != share:
        share = f"between {_rounded(loss.mean)} and {_rounded(loss.at_most)}"
    return f"changes {share} of the {'tokens' if row.generates else 'answers'} on {inputs}"


def _against_its_limit(reason: Reason, loss: Loss, row: Row, thresholds: Thresholds) -> str:
    if not loss.has_a_limit:
        return ""
    flag = f"--max-accuracy-drop {loss.allowed:g}" if loss.figure else f"--min-agreement {1 - loss.allowed:g}"
    if not loss.figure and thresholds.min_agreement is None:
        flag = f"the default of {flag}"
    if reason.status == GateStatus.PASSED:
        return f", which keeps {flag}"
    if reason.status == GateStatus.FAILED:
        return f", which breaks {flag}"
    if not reason.count:
        return f", which is too close to {flag} for any number of examples to prove it"
    needed = f", and it takes about {text.counted(reason.count, 'example')} to prove {flag}"
    if not row.examples:
        return f"{needed}, so give inputs=FILE"
    if not loss.figure and loss.count < row.examples:
        return f"{needed}, but only so many fit the comparison"
    return needed


def _rounded(share: float) -> str:
    return f"{share * 100:.3g}%"


def _figure_clause(change: FigureChange) -> str:
    old, new = figure_value(change.figure, change.old), figure_value(change.figure, change.new)
    if change.status == GateStatus.INCONCLUSIVE:
        return f"went from {old} to {new} in {change.figure}, which cannot be judged against its limit"
    return f"went from {old} to {new} in {change.figure}, {AGAINST_THE_LIMIT[change.status]} its limit"
