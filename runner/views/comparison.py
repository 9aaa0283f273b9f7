"""What `compare` prints."""

import dataclasses
from collections.abc import Iterator

from runner.codec import JsonObject
from runner.results import noise
from runner.results.stats.estimate import GateStatus
from runner.results.verdicts.compare import Change, Comparison
from runner.results.verdicts.evidence import Basis
from runner.results.verdicts.figures import FigureChange
from runner.results.verdicts.gate import Cause
from runner.status import Status
from runner.views import text
from runner.views.gate_words import AGAINST_THE_LIMIT, Labels, figure_value, gate_sentence, job_labels, time_change
from runner.views.sections import Section

_MOST_UNMATCHED = 5


def comparison_sections(found: Comparison) -> Iterator[Section]:
    label = job_labels(found.changes)
    if found.changes:
        yield _times(found, label)
    if (figures := _figures(found, label)).lines:
        yield figures
    failures = [
        f"{label(change.row)}: {change.row.status} at {change.row.stage}: {change.row.error}"
        for change in found.changes
        if change.reasons[0].cause == Cause.NEW_FAILURE
    ]
    changed = [
        f"{name}: " + ", ".join(f"{old} → {new}" for old, new in pairs) for name, pairs in found.differences().items()
    ]
    unmatched = [
        f"Only in {side}, {len(rows)}: " + ", ".join(row.job for row in rows[:_MOST_UNMATCHED])
        for side, rows in (("OLD", found.only_old), ("NEW", found.only_new))
        if rows
    ]
    for title, notes in (
        ("New failures", failures),
        ("Versions and machines", changed or (["None changed."] if found.changes else [])),
        ("Unmatched jobs", unmatched),
    ):
        if notes:
            yield Section(title, [], [], notes=list(map(text.plain, notes)))


def comparison_json(found: Comparison) -> JsonObject:
    gate = found.gate
    return {
        "verdict": gate and gate.status,
        "reason": gate and gate_sentence(gate),
        "jobs": [_change_json(change, found) for change in found.changes],
        "only_old": [row.job for row in found.only_old],
        "only_new": [row.job for row in found.only_new],
        "unreadable": [*found.old.unreadable, *found.new.unreadable],
        "differences": found.differences(),
    }


def _change_json(change: Change, found: Comparison) -> JsonObject:
    ratio = change.reasons[0].time
    return {
        "job": change.row.job,
        "old_job": change.old.job,
        "verdict": change.status if found.thresholds else None,
        "finding": _finding(change),
        "old_ms": change.old.latency_ms,
        "new_ms": change.row.latency_ms,
        "time_ratio": ratio and dataclasses.asdict(ratio.estimate),
        "by": ratio and ratio.basis,
        "allowance": ratio and ratio.allowance,
        "figures": {
            moved.figure: {"old": moved.old, "new": moved.new, "verdict": moved.status} for moved in change.figures
        },
    }


def _times(found: Comparison, label: Labels) -> Section:
    headings = ["job", "old ms", "new ms", "change in time", "by", "verdict"]
    if found.thresholds:
        headings.append("limit")
    lines = [[label(change.row), *_time_cells(change)][: len(headings)] for change in found.changes]
    return Section(text.counted(len(lines), "matched job"), headings, lines, (0, 4, 5, 6), list(_legend(found)))


def _time_cells(change: Change) -> list[str]:
    timing, sides = change.reasons[0], (change.old, change.row)
    times = [text.number(side.latency_ms) if side.status == Status.OK else "" for side in sides]
    statuses = list(dict.fromkeys(side.status for side in sides))
    if timing.time:
        size = [time_change(timing.time), timing.time.basis]
    else:
        size = ["" if statuses == [Status.OK] else " → ".join(statuses), ""]
    return [*times, *size, _finding(change), AGAINST_THE_LIMIT[timing.status]]


def _finding(change: Change) -> str:
    return (change.trend or change.reasons[0].cause).replace("_", " ")


def _figures(found: Comparison, label: Labels) -> Section:
    headings, notes = ["figure", "job", "old", "new", "change"], []
    if found.thresholds.figures:
        headings.append("limit")
    else:
        notes = ["--max-agreement-drop, --max-accuracy-drop, --max-memory-rise and --max-p95-rise set limits on these."]
    lines = [
        [moved.figure, label(change.row), *_figure_cells(moved)][: len(headings)]
        for change in found.changes
        for moved in change.figures
        if moved.notable or moved.status not in (None, GateStatus.PASSED)
    ]
    return Section("Other changes", headings, lines, (0, 1, 5), notes)


def _figure_cells(moved: FigureChange) -> list[str]:
    figure, old, new = moved.figure, moved.old, moved.new
    size = ""
    if old is not None and new is not None:
        size = f"{100 * (new - old):+.3g} points" if figure.is_share else f"{new / old - 1:+.0%}"
    return [figure_value(figure, old), figure_value(figure, new), size, AGAINST_THE_LIMIT[moved.status]]


def _legend(found: Comparison) -> Iterator[str]:
    timed = [(change, change.reasons[0].time) for change in found.changes if change.reasons[0].time]
    bases = {ratio.basis for _, ratio in timed}
    if Basis.SPEEDUP in bases:
        yield "By speed-up: both runs alternated with the same baseline, which cancels drift. The interval is 95%."
    if Basis.LATENCY in bases:
        yield f"By latency: runs at different times drift, and the allowance for that is {noise.BETWEEN_SWEEPS:.0%}."
    if reasons := dict.fromkeys(_why_unpaired(change) for change, ratio in timed if ratio.allowance):
        yield (
            f"Speed-ups could not decide, since {' or '.join(reasons)}. For a sure answer, have old and new take "
            "turns: baseline=self with baseline_model=OLD_MODEL or baseline_python=OLD_ENVIRONMENT."
        )
    limit = found.thresholds.time or 0
    passed = [ratio for change, ratio in timed if change.reasons[0].status == GateStatus.PASSED]
    if any(ratio.judge(limit) != GateStatus.PASSED for ratio in passed):
        yield (
            "A job with the same weights, libraries and processor in both runs is judged on its measured change alone, "
            "without the allowance."
        )


def _why_unpaired(change: Change) -> str:
    old, new = change.old, change.row
    if change.evidence and change.evidence.paired:
        return "the baseline became slower too"
    if not (old.speedup and new.speedup):
        return "a job was timed alone"
    if (old.processor, old.threads) != (new.processor, new.threads):
        return "the machine changed"
    same_model = old.report.model.get("fingerprint") == new.report.model.get("fingerprint")
    return "the baseline changed" if same_model else "the model changed"
