"""What `recommend` and `compare` print."""

from collections import Counter
from collections.abc import Iterator

from runner.decisions.compare import Change, Comparison
from runner.decisions.recommend import Limits, Miss, Recommendation
from runner.decisions.work import latency_ms, memory_mib, throughput
from runner.results.report import Report
from runner.results.table import Table, build_table
from runner.status import Status
from runner.views import text
from runner.views.labels import settings_label
from runner.views.overview import differing_keys
from runner.views.sections import Section

_MOST_TIES = 8
_MOST_UNMATCHED = 5
_CLOSE_AGREEMENT = 0.99


def recommendation_section(found: Recommendation, limits: Limits) -> Section:
    title = f"{text.plain(found.model or 'All rows')}: {text.plain(found.workload.describe())}"
    if found.best is None:
        counts = Counter(report.status for report in found.rows)
        listed = ", ".join(f"{count} {status}" for status, count in counts.items())
        return Section(title, [], [], notes=[f"No row is ok and timed ({listed}). `aggregate` shows why."])
    keys = [key for key in differing_keys(build_table(found.rows)) if key not in ("batch_size", "threads")]
    shown = [("nearest" if found.misses else "best", found.best)]
    shown += [("tied", report) for report, _ in found.tied[:_MOST_TIES]]
    shown += [("next", found.runner_up)] if found.runner_up else []
    cells = [{"": word, "settings": settings_label(report.row, keys), **_figures(report)} for word, report in shown]
    headings = [name for name in cells[0] if any(line[name] for line in cells)]
    lines = [[line[name] for name in headings] for line in cells]
    return Section(title, headings, lines, (0, 1), list(_reasons(found, limits, keys)))


def _figures(report: Report) -> dict[str, str]:
    row = report.row
    rate, unit = throughput(row)
    return {
        "batch": text.plain(row["batch_size"]),
        "threads": text.plain(row["threads"]),
        unit: text.number(rate),
        "mean ms": "" if row["latency_p95_ms"] else text.number(latency_ms(row)),
        "p95 ms": text.metric(row, "latency_p95_ms"),
        "TTFT ms": text.number(row["ttft_p50_ms"]),
        "MiB": text.number(memory_mib(row)),
        "agree": text.number(row["agreement"]),
        "acc.": text.number(row["accuracy"]),
        "answers": text.answers(row),
    }


def _reasons(found: Recommendation, limits: Limits, keys: list[str]) -> Iterator[str]:
    assert found.best is not None
    row = found.best.row
    if found.misses:
        yield f"None fits. The nearest misses on {_misses(found.misses)}."
    if found.faster:
        report, misses = found.faster
        label = settings_label(report.row, [*keys, "batch_size", "threads"])
        yield f"The fastest of all, {label}, misses on {_misses(misses)}."
    if len(found.tied) > _MOST_TIES:
        yield f"{len(found.tied) - _MOST_TIES} more rows are tied."
    if any(allowed is None for _, allowed in found.tied):
        yield "Tied: taking turns with their shared baseline does not show the best to be faster."
    if drifts := [allowed for _, allowed in found.tied if allowed is not None]:
        yield f"Tied: they share no baseline with the best, and the gap is within the drift of {max(drifts):.0%}."
    if limits.max_p95_ms is not None and text.metric(row, "latency_p95_ms").startswith("~"):
        yield f"Its p95 is rough, from {row['samples']} calls. Confirm it with scenario.iterations=130."
    if not row["checked"]:
        yield "Its answers are unchecked."
    elif row["quantization"] != "none" and not row["examples"]:
        yield "Its answers were checked on made-up inputs only. Confirm them with inputs=FILE."
    if limits.min_agreement is None and (agreement := row["agreement"]) is not None and agreement < _CLOSE_AGREEMENT:
        yield f"{1 - agreement:.1%} of its decisions differ from the original's. --min-agreement sets a floor."
    if not found.misses and (command := text.command(found.best)):
        yield f"To measure it again, or with save_model=true to keep its files:\n  {command}"
        if not found.best.config.get("baseline_python"):
            yield "To see whether a library upgrade made it slower, add: baseline=self baseline_python=OLD_ENVIRONMENT"


def _misses(misses: list[Miss]) -> str:
    return "; and on ".join(
        f"{miss.what}, which was not measured"
        if miss.value is None
        else f"{miss.what}: {text.number(miss.value)} against {miss.limit:g} {miss.unit}".strip()
        for miss in misses
    )


def comparison_sections(found: Comparison, new: Table, threshold: float | None) -> Iterator[Section]:
    keys = [key for key in differing_keys(new) if not key.startswith(("versions.", "machine.")) and key != "run"]
    lines = [_change_line(change, keys) for change in found.changes]
    headings = ["job", "old ms", "new ms", "change in time (95%)", "by", "verdict"]
    yield Section(f"{len(lines)} matched jobs", headings, lines, (0, 4, 5), list(_legend(found)))
    failures = [
        f"{settings_label(change.new.row, keys)}: {change.new.status} at {change.new.stage}: {change.new.error}"
        for change in found.changes
        if change.verdict == "new failure"
    ]
    changed = [
        f"{name}: " + ", ".join(f"{old} → {new}" for old, new in pairs) for name, pairs in found.differences().items()
    ]
    unmatched = [
        f"Only in {side}, {len(reports)}: " + ", ".join(report.job for report in reports[:_MOST_UNMATCHED])
        for side, reports in (("OLD", found.only_old), ("NEW", found.only_new))
        if reports
    ]
    for title, notes in (
        ("New failures", failures),
        ("Versions and machines", changed or ["None changed."]),
        ("Unmatched jobs", unmatched),
    ):
        if notes:
            yield Section(title, [], [], notes=list(map(text.plain, notes)))
    if threshold is not None:
        count = sum(change.is_regression(threshold) for change in found.changes)
        outcome = f"{count} of {len(lines)} jobs newly fail, or are more than {threshold * 100:g}% slower."
        notes = [outcome]
        unclear = [change.ratio for change in found.changes if change.verdict == "no clear change" and change.ratio]
        if hidden := [ratio.high - 1 for ratio in unclear if ratio.high - 1 > threshold]:
            notes.append(f"A slowdown of up to {max(hidden):.0%} could hide in the noise. Raise scenario.max_duration.")
        yield Section("Failed" if count else "Passed", [], [], notes=notes)


def _change_line(change: Change, keys: list[str]) -> list[str]:
    times = [
        text.number(latency_ms(side.row)) if side.status == Status.OK else side.status
        for side in (change.old, change.new)
    ]
    ratio, how = change.ratio, "latency" if change.unpaired else "speed-up"
    size = f"{ratio.value - 1:+.1%} ({ratio.low - 1:+.0%} to {ratio.high - 1:+.0%})" if ratio else ""
    return [settings_label(change.new.row, keys), *times, size, how if ratio else "", change.verdict]


def _legend(found: Comparison) -> Iterator[str]:
    if any(change.ratio and not change.unpaired for change in found.changes):
        yield "By speed-up: each run took turns with the same baseline, which cancels the machine's drift."
    if reasons := dict.fromkeys(change.unpaired for change in found.changes if change.unpaired):
        yield (
            f"By latency, since {' or '.join(reasons)}: runs from different times drift, so a change within "
            f"{found.drift:.0%} is inconclusive. For a sure answer, have the new environment take turns with the old "
            "one: baseline=self baseline_python=OLD_ENVIRONMENT."
        )
