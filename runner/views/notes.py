"""The notes beneath a table: findings, failures, warnings and the legend."""

from collections.abc import Container, Iterator

from runner.results import noise
from runner.results.baselines import baseline_of
from runner.results.row import Row
from runner.results.table import Table
from runner.results.warnings import JobWarning, WarningKind
from runner.status import Status
from runner.views import text
from runner.views.candidates import dropped_by_decide
from runner.views.remarks import remarks

_MAX_NOTES_OF_A_KIND = 3
# Each of these names the option or the part that it is about, so no message can stand for another.
_NEVER_ALIKE = (WarningKind.IDLE_OPTION, WarningKind.UNUSED_SHAPE, WarningKind.LEFT_OUT, WarningKind.NO_REFERENCE)


def findings(table: Table, *, in_brief: bool) -> Iterator[str]:
    """`in_brief` leaves out what the answer, a warning or a cell of the table says already."""
    verdicts: dict[str, list[int]] = {}
    others: dict[str, list[int]] = {}
    for number, row in enumerate(table.rows, 1):
        if not in_brief and (words := text.against_baseline(row)):
            verdicts.setdefault(f"{words} {text.baseline_name(row)}.", []).append(number)
        if (why := text.why_unranked(row)) and (row.outdated or not in_brief):
            others.setdefault(f"not ranked ({why}).", []).append(number)
        if (dropped := dropped_by_decide(row)) and not in_brief:
            others.setdefault(f"dropped by decide ({text.plain(dropped)}).", []).append(number)
        for remark in remarks(row):
            others.setdefault(remark, []).append(number)
    for note, numbers in (verdicts | others).items():
        yield _note(numbers, note)
    if not in_brief:
        yield from _drifted_baselines(table)


def _drifted_baselines(table: Table) -> Iterator[str]:
    """Says where dividing by a baseline's own row would not give the speed-ups."""
    ranked = {number: row for number, row in enumerate(table.rows, 1) if row.rank and baseline_of(row) is not None}
    numbers = {baseline_of(row): number for number, row in ranked.items() if _is_a_baseline(row)}
    gaps: dict[int, float] = {}
    for row in ranked.values():
        if (in_turns := row["baseline_latency_p50_ms"]) and (number := numbers.get(baseline_of(row))):
            alone = ranked[number]["latency_p50_ms"] or 0
            gaps[number] = max(gaps.get(number, 0), alone / in_turns - 1, key=abs)
    for number, gap in gaps.items():
        if abs(gap) > noise.BETWEEN_PROCESSES:
            speed = f"{abs(gap):.0%} {'longer' if gap > 0 else 'less'}"
            yield _note([number], f"timed at another moment, when a call took {speed} than beside another row.")


def _is_a_baseline(row: Row) -> bool:
    return row["speedup"] == 1 and row["speedup_low"] is None and bool(row["latency_p50_ms"]) and not row.disturbed


def failures(rows: list[Row]) -> Iterator[str]:
    causes: dict[str, list[int]] = {}
    for number, row in enumerate(rows, 1):
        if row.status != Status.OK:
            causes.setdefault(f"{row.status} at {row.stage}: {row.error}", []).append(number)
    for cause, numbers in causes.items():
        first = rows[numbers[0] - 1]
        has_a_log = not first.source and first.status not in (Status.UNSUPPORTED, Status.INCOMPLETE)
        yield _note(numbers, f"{cause} [{first.job}/job.log]" if has_a_log else cause)


def warnings(rows: list[Row]) -> Iterator[str]:
    """One note for each kind, so that a large sweep's footer stays short. summary.csv has them all in full."""
    kinds: dict[str, dict[JobWarning, list[int]]] = {}
    for number, row in enumerate(rows, 1):
        for warning in row.report.warnings:
            kinds.setdefault(warning.kind, {}).setdefault(warning, []).append(number)
    for alike in kinds.values():
        if len(alike) <= _MAX_NOTES_OF_A_KIND:
            yield from (_note(numbers, str(warning)) for warning, numbers in alike.items())
        else:
            first, (example, *_) = next(iter(alike.items()))
            numbers = sorted({number for numbers in alike.values() for number in numbers})
            yield _note(numbers, f"as in row {example}: {first}")


def weighty_warnings(rows: list[Row], tied: Container[Row]) -> Iterator[str]:
    """Those that could change the decision. Each comes once, with the figures of the first row that has it.

    A wide interval matters only where it leaves a row `tied` for the first place, or level with its baseline.
    """
    alike: dict[object, dict[int, JobWarning]] = {}
    for number, row in enumerate(rows, 1):
        is_close = row in tied or (row.rank == 1 and row.direction is None)
        for warning in row.report.warnings:
            if warning.could_change_the_decision or (is_close and warning.kind == WarningKind.WIDE_INTERVAL):
                cause = warning if warning.kind in _NEVER_ALIKE else (warning.kind, warning.remedy)
                alike.setdefault(cause, {}).setdefault(number, warning)
    for by_row in alike.values():
        number, first = next(iter(by_row.items()))
        yield _note(list(by_row), str(first) if len(set(by_row.values())) == 1 else f"as in row {number}: {first}")


def marks(rows: list[Row], keys: list[str]) -> Iterator[str]:
    """The signs that would mislead without a word."""
    if "model" in keys and any(map(text.is_random, rows)):
        yield "* Random weights."
    if any(row.get("energy_source") == "estimate" for row in rows):
        yield "~ J/call is an estimate from CPU time, since RAPL cannot be read here."


def legend(rows: list[Row], shown: Container[str]) -> Iterator[str]:
    """`shown` are the names of the table's figures."""
    if any(row["speedup_low"] is not None for row in rows):
        yield "Speed-ups are measured by alternating with the baseline, which cancels background noise."
    if "baseline_latency_p50_ms" in shown:
        yield "Base ms: the baseline's p50 while it alternated with that row."
    if "rank" in shown and any(row.rank for row in rows):
        yield "Rank: among a model's rows of the same work and hardware. Rows that cannot be told apart share one."
    if any(row["capacity_requests_s"] is not None for row in rows):
        yield "Capacity: the highest rate at which 95% of requests meet the limits. Size by its low end."
    elif any(row["requests_s"] is not None for row in rows):
        yield "Under load, a request's time runs from when it was due, so it includes the queue."
    if "ttft_p95_ms" in shown:
        yield "TTFT: time to the first token. TPOT: time for each later one. All times are in ms."
    elif any(row["ttft_p50_ms"] is not None for row in rows):
        yield "TTFT: time to the first token. TPOT: time for each later one. Tokens/s counts the whole batch."
    if "export_peak_memory_mib" in shown:
        yield "Export MiB: the peak memory of loading and exporting the model."
    if "peak_memory_mib" in shown:
        yield "Memory: peak is what the model adds; total includes the runtime's libraries."
    if any(row.status == Status.OK and row.largest_error and not text.quality(row) for row in rows):
        yield "Answers: the relative error against PyTorch eager in float32."
    if counts := sorted({row.examples for row in rows if row.examples and text.quality(row)}):
        listed = " or ".join(f"{count:,}" for count in counts)
        yield f"Agree: the share of decisions that are those of PyTorch eager in float32, on {listed} examples."


def pointers(rows: list[Row]) -> Iterator[str]:
    generating = [row for row in rows if row.report.model.get("generates")]
    if {row.report.kind for row in generating} == {"inference"}:
        yield "These are single forward passes of a model that generates. For tokens a second, use scenario=generation."


def _note(numbers: list[int], message: str) -> str:
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
    return text.plain(f"{'Row' if len(numbers) == 1 else 'Rows'} {listed}: {message}")
