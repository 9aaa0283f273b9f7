"""What a verdict leaves open: rows that might have won, and what its figures rest on."""

from collections import Counter
from collections.abc import Iterator

from runner.results.history import has_no_weights
from runner.results.row import Row
from runner.results.verdicts.verdict import Finding, Verdict
from runner.results.warnings import WarningKind
from runner.status import FAULTS
from runner.views import text
from runner.views.audience import COMMAND_LINE, Audience
from runner.views.candidates import variant_name
from runner.views.traffic import capacity_caveats


def caveats(verdict: Verdict, audience: Audience) -> list[str]:
    found = list(_missing_from_a_race(verdict) if verdict.raced else missing_from_a_sweep(verdict, audience))
    if verdict.choice:
        found += answer_caveats(verdict.choice, audience)
        found += _on_time(verdict.choice, verdict, audience)
    return found


def weighty_warnings(verdict: Verdict) -> list[str]:
    """The chosen row's, for a view that does not list those of all rows."""
    warnings = verdict.choice.report.warnings if verdict.choice else []
    return [str(warning) for warning in warnings if warning.could_change_the_decision]


def answer_caveats(row: Row, audience: Audience = COMMAND_LINE) -> Iterator[str]:
    if has_no_weights(row):
        yield "It ran with random weights, so its answers say nothing of the real model's."
    if not row.examples and row.checked and not row.has_the_same_numbers:
        yield f"Its answers were checked on made-up inputs only. Confirm them {audience.where_examples_go}."


def _missing_from_a_race(verdict: Verdict) -> Iterator[str]:
    if verdict.best is None:
        return
    if count := len(verdict.unfinished) if verdict.out_of_time else 0:
        yield f"Time ran out with {text.counted(count, 'candidate')} untried."
    elif verdict.out_of_time:
        yield "Time ran out before the close candidates were settled."
    if not verdict.confirmed and verdict.finding != Finding.DISTURBED:
        yield "Time ran out before it was measured in full, so its figures are rough."
    for name, row in {variant_name(row): row for row in verdict.results if row.status in FAULTS}.items():
        yield text.plain(f"{name} might have won, but it {text.ending(row)}")
    if (count := len(verdict.disturbed)) and verdict.finding != Finding.DISTURBED:
        yield f"Other processes disturbed {text.counted(count, 'candidate')}. Run it again on a quiet machine."


def missing_from_a_sweep(verdict: Verdict, audience: Audience = COMMAND_LINE) -> Iterator[str]:
    resume = audience.resume_the_sweep
    if count := len(verdict.unfinished):
        jobs = f"{count} of {text.counted(len(verdict.results), 'job')}"
        yield f"{jobs} {'is' if count == 1 else 'are'} missing (incomplete). {resume} before you decide."
    if verdict.best is None:
        return
    if verdict.disturbed:
        rows = text.counted(len(verdict.disturbed), "disturbed row")
        yield f"Left out: {rows}, whose speed is unknown. {resume} on a quiet machine."
    if count := sum(row.status in FAULTS for row in verdict.results):
        yield f"{text.counted(count, 'job')} that failed might have been faster."


def left_out(verdict: Verdict) -> Iterator[str]:
    """For a view that does not show all rows."""
    if verdict.sizes and (count := sum(bool(row.rank) and row not in verdict.sizes for row in verdict.results)):
        yield f"Left out: {text.counted(count, 'row')} that did not run under load."
    for why, count in sorted(Counter(str(row.outdated) for row in verdict.outdated).items()):
        yield f"Left out: {text.counted(count, 'row')} ({why})."


def _on_time(row: Row, verdict: Verdict, audience: Audience) -> Iterator[str]:
    report = row.report
    if verdict.sizing:
        yield from capacity_caveats(row, verdict.sizing.capacity)
    elif verdict.limits.max_p95_ms and not row.is_load and report.kind != "training":
        remedy = audience.add("rate")
        yield f"Its p95 holds for one request at a time. Requests that arrive at random also queue: {remedy}."
    if verdict.limits.max_p95_ms and text.is_rough(row, row.p95_column):
        count = f"{row['requests']:,} requests" if row.is_load else f"{row['samples']} calls"
        yield f"Its p95 is rough, from {count}. Confirm it with scenario.iterations=130."
    ran_beside_others = any(warning.kind == WarningKind.OTHER_LOAD for warning in report.warnings)
    if ran_beside_others and "core_wait_share" not in report.metrics:
        yield "Other processes ran beside it, and its report does not say whether they disturbed it. Measure it again."
