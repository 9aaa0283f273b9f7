"""What `compare` prints."""

import dataclasses
from collections.abc import Callable, Iterator

from runner.codec import JsonObject
from runner.results import noise
from runner.results.row import Row
from runner.results.stats.estimate import GateStatus
from runner.results.table import build_table
from runner.results.verdicts.compare import Change, Comparison, Finding
from runner.results.verdicts.evidence import Basis, TimeRatio
from runner.results.verdicts.figures import Figure, FigureChange
from runner.status import Status
from runner.views import gate_words, text
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.sections import Section

_MOST_UNMATCHED = 5
_CANNOT_TELL = {
    Finding.DISTURBED: "was disturbed by other processes, so measure it again",
    Finding.NOT_TIMED: "lacks a valid time in OLD or NEW",
    Finding.SAME_MEASUREMENT: "is one and the same measurement in OLD and NEW",
    Finding.STILL_FAILING: "is ok on neither side",
}
Labels = Callable[[Row], str]


def comparison_sections(found: Comparison) -> Iterator[Section]:
    label, gated = _labels(found), bool(found.thresholds)
    if found.changes:
        headings = ["job", "old ms", "new ms", "change in time", "by", "verdict", *(["limit"] if gated else [])]
        lines = [_line(change, label)[: len(headings)] for change in found.changes]
        yield Section(text.counted(len(lines), "matched job"), headings, lines, (0, 4, 5, 6), list(_legend(found)))
    headings = ["figure", "job", "old", "new", "change", *(["limit"] if found.thresholds.figures else [])]
    if lines := [
        [own.figure, label(change.new), *_figure_cells(own), gate_words.AGAINST_THE_LIMIT[own.verdict]][: len(headings)]
        for change in found.changes
        for own in change.figures
        if own.notable or own.verdict not in (None, GateStatus.PASSED)
    ]:
        hint = "--max-agreement-drop, --max-accuracy-drop, --max-memory-rise and --max-p95-rise set limits on these."
        yield Section("Other changes", headings, lines, (0, 1, 5), [] if found.thresholds.figures else [hint])
    failures = [
        f"{label(change.new)}: {change.new.status} at {change.new.stage}: {change.new.error}"
        for change in found.changes
        if change.finding == Finding.NEW_FAILURE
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


def comparison_sentence(found: Comparison) -> str | None:
    """The verdict and its reasons. None without a limit."""
    if (verdict := found.verdict) is None:
        return None
    if verdict == GateStatus.PASSED:
        return gate_words.sentence(verdict, list(_why_passed(found)))
    label = _labels(found)
    reasons = [
        f"{label(change.new)} {reason}" for change in found.changes for reason in _reasons(change, found, verdict)
    ]
    side, unread = ("NEW", found.new.unreadable) if verdict == GateStatus.FAILED else ("OLD", found.old.unreadable)
    comparable = {change.finding for change in found.changes if change.old.status == change.new.status == Status.OK}
    if verdict == GateStatus.INCONCLUSIVE and comparable == {Finding.SAME_MEASUREMENT}:
        reasons = ["OLD and NEW hold the same measurements, so measure the change into a folder of its own"]
    elif verdict == GateStatus.INCONCLUSIVE:
        if not (found.old.rows and found.new.rows):
            reasons.append("one folder lies inside the other, which holds no other jobs")
        elif not found.changes:
            reasons.append("OLD and NEW have no job in common, so run the same command for both")
        elif not comparable:
            reasons.insert(0, "no job is ok on both sides")
        else:
            reasons += [f"no job has an {figure} to judge" for figure in found.unmeasured]
    lost = [f"{text.counted(len(unread), 'report')} in {side} cannot be read"] if unread else []
    return gate_words.sentence(verdict, [*lost, *reasons])


def comparison_json(found: Comparison) -> JsonObject:
    return {
        "verdict": found.verdict,
        "reason": comparison_sentence(found),
        "jobs": [_change_json(change, found) for change in found.changes],
        "only_old": [row.job for row in found.only_old],
        "only_new": [row.job for row in found.only_new],
        "unreadable": [*found.old.unreadable, *found.new.unreadable],
        "differences": found.differences(),
    }


def _change_json(change: Change, found: Comparison) -> JsonObject:
    ratio = change.ratio
    return {
        "job": change.new.job,
        "old_job": change.old.job,
        "verdict": change.verdict if found.thresholds else None,
        "finding": change.finding,
        "old_ms": change.old.latency_ms,
        "new_ms": change.new.latency_ms,
        "time_ratio": ratio and dataclasses.asdict(ratio.estimate),
        "by": ratio and ratio.basis,
        "allowance": ratio and ratio.allowance,
        "figures": {own.figure: {"old": own.old, "new": own.new, "verdict": own.verdict} for own in change.figures},
    }


def _labels(found: Comparison) -> Labels:
    table = build_table(change.new.report for change in found.changes)
    keys = [key for key in differing_keys(table) if not key.startswith("versions.") and key != "run"]
    return lambda row: settings_label(row, keys) or text.plain(row.job)


def _line(change: Change, label: Labels) -> list[str]:
    times = [text.number(side.latency_ms) if side.status == Status.OK else "" for side in (change.old, change.new)]
    size = [_size(change.ratio), change.ratio.basis] if change.ratio else [_statuses(change), ""]
    return [label(change.new), *times, *size, change.finding, gate_words.AGAINST_THE_LIMIT[change.time_verdict]]


def _statuses(change: Change) -> str:
    seen = dict.fromkeys((change.old.status, change.new.status))
    return "" if list(seen) == [Status.OK] else " → ".join(seen)


def _size(ratio: TimeRatio) -> str:
    """An allowance is no interval, so the legend gives it."""
    value, low, high = (end - 1 for end in dataclasses.astuple(ratio.estimate))
    return f"{value:+.1%}" if ratio.allowance else f"{value:+.1%} ({low:+.0%} to {high:+.0%})"


def _figure_cells(own: FigureChange) -> list[str]:
    unit = {Figure.MEMORY: " MiB", Figure.P95: " ms"}.get(own.figure, "")
    write = text.share if own.figure.is_share else lambda value: text.number(value) + unit
    old, new = ("none" if value is None else write(value) for value in (own.old, own.new))
    if own.old is None or own.new is None:
        return [old, new, ""]
    change = f"{100 * (own.new - own.old):+.3g} points" if own.figure.is_share else f"{own.new / own.old - 1:+.0%}"
    return [old, new, change]


def _reasons(change: Change, found: Comparison, verdict: GateStatus) -> Iterator[str]:
    """Why this job failed, or why it could not be judged."""
    if change.time_verdict == verdict:
        limit = gate_words.percent(found.thresholds.time or 0)
        if change.finding == Finding.NEW_FAILURE:
            yield f"was ok, and its status is now {change.new.status}"
        elif change.ratio is None:
            yield _CANNOT_TELL[change.finding]
        elif verdict == GateStatus.FAILED:
            yield f"is {change.ratio.estimate.value - 1:.1%} slower, over the limit of {limit}"
        else:
            yield f"may be up to {change.ratio.estimate.high - 1:.1%} slower, where the limit is {limit}"
    for own in change.figures:
        if own.verdict == verdict:
            old, new, _ = _figure_cells(own)
            how = "over its limit" if verdict == GateStatus.FAILED else "which cannot be judged against its limit"
            yield f"went from {old} to {new} in {own.figure}, {how}"


def _why_passed(found: Comparison) -> Iterator[str]:
    judged, thresholds = [change for change in found.changes if change.verdict], found.thresholds
    limits = "the limits" if thresholds.figures or thresholds.time is None else gate_words.percent(thresholds.time)
    subject = "the one job that was compared is" if len(judged) == 1 else f"all {len(judged)} compared jobs are"
    yield f"{subject} within {limits}"
    if others := len(found.only_old) + len(found.only_new):
        yield f"{text.counted(others, 'job')} had no match"


def _legend(found: Comparison) -> Iterator[str]:
    timed = [(change, change.ratio) for change in found.changes if change.ratio]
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
    if any(own.time_verdict == GateStatus.PASSED and ratio.judge(limit) != GateStatus.PASSED for own, ratio in timed):
        yield (
            "A job with the same weights, libraries and processor in both runs is judged on its measured change alone, "
            "without the allowance."
        )
    unclear = [
        ratio for change, ratio in timed if change.time_verdict == GateStatus.INCONCLUSIVE and not ratio.allowance
    ]
    if unclear:
        most = max(ratio.estimate.high for ratio in unclear) - 1
        yield f"A slowdown of up to {most:.0%} could hide in the noise. Raise scenario.max_duration."


def _why_unpaired(change: Change) -> str:
    old, new = change.old, change.new
    if change.evidence and change.evidence.paired:
        return "the baseline became slower too"
    if not (old.speedup and new.speedup):
        return "a job was timed alone"
    if (old.processor, old.threads) != (new.processor, new.threads):
        return "the machine changed"
    same_model = old.report.model.get("fingerprint") == new.report.model.get("fingerprint")
    return "the baseline changed" if same_model else "the model changed"
