"""Further tables beneath the main one: a suite's funnel, and profiles."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.results.report import Report
from runner.results.row import Row
from runner.results.stats.estimate import Estimate
from runner.results.table import Table
from runner.results.verdicts.funnel import EDGES, STEPS, Funnel, funnels
from runner.status import Status
from runner.views import text
from runner.views.keys import differing_keys, varies_within_a_model
from runner.views.labels import settings_label

_ROWS_OF_A_PROFILE = 5
_MOST_NAMES = 6
_BUCKETS = (f"<{EDGES[0]:g}", *(f"{low:g}–{high:g}" for low, high in itertools.pairwise(EDGES)), f"≥{EDGES[-1]:g}")


@dataclass
class Section:
    title: str
    headings: list[str]
    lines: list[list[str]]
    # The columns that hold text, and not figures.
    text_columns: tuple[int, ...] = (0,)
    notes: list[str] = field(default_factory=list)
    # By a column's index: its name in summary.csv. A narrow terminal goes by these to leave columns out.
    keys: dict[int, str] = field(default_factory=dict)


def sections(table: Table) -> list[Section]:
    return [*_suite_sections(table), *_profiles(table)]


def named_funnels(table: Table) -> dict[str, Funnel]:
    """Empty unless several models went through scenario=export."""
    rows = [row for row in table.rows if row.report.kind == "export"]
    models = {row.model for row in rows}
    if len(models) < 2:
        return {}
    keys = [key for key in differing_keys(table) if key != "run" and varies_within_a_model(rows, key)]
    keys = ["backend", *(key for key in keys if key != "backend")]
    return {settings_label(funnel.rows[0], keys): funnel for funnel in funnels(rows, keys)}


def _suite_sections(table: Table) -> Iterator[Section]:
    if not (found := named_funnels(table)):
        return
    common = next(iter(found.values())).common
    yield Section(
        "Funnel",
        ["backend", *STEPS, "ok", "mean speed-up (95%)"],
        [
            [name, *map(text.plain, funnel.counts), _pass_rate(funnel), _times(funnel.geometric_mean)]
            for name, funnel in found.items()
        ],
        notes=[
            f"The mean is geometric, over the {common} models that every backend passed."
            if common
            else "No model has a speed-up on every backend, so there is no mean.",
            *(
                f"{name}: {text.counted(funnel.disturbed, 'disturbed row')} left out of the last step and the mean."
                for name, funnel in found.items()
                if funnel.disturbed
            ),
        ],
    )
    yield Section(
        "Speed-ups and export time",
        ["backend", *_BUCKETS, "median s", "longest s", "total s"],
        [[name, *map(str, funnel.buckets), *_export_times(funnel)] for name, funnel in found.items()],
    )
    causes = [(name, rows) for name, funnel in found.items() for rows in funnel.causes]
    if causes:
        notes = [
            f"{name}, {len(rows)} {rows[0].status} at {rows[0].stage} ({_names(rows)}): " + text.plain(rows[0].error)
            for name, rows in causes
        ]
        yield Section("Failures by cause", [], [], notes=notes)


def _pass_rate(funnel: Funnel) -> str:
    return f"{sum(row.status == Status.OK for row in funnel.rows) * 100 // len(funnel.rows)}%"


def _times(speedup: Estimate | None) -> str:
    if speedup is None:
        return ""
    return text.times(speedup) if speedup.margin else f"{speedup.value:.2f}×"


def _export_times(funnel: Funnel) -> list[str]:
    seconds = funnel.export_seconds
    return [text.number(summary(seconds)) if seconds else "" for summary in (statistics.median, max, sum)]


def _names(rows: list[Row]) -> str:
    names = [text.plain(row.model).rpartition("/")[2] for row in rows]
    return ", ".join(names[:_MOST_NAMES]) + (", …" if len(names) > _MOST_NAMES else "")


def _profiles(table: Table) -> Iterator[Section]:
    for kind, title in (("ops", "Slowest operators in one call"), ("python", "Slowest Python functions")):
        profiled = {number: row for number, row in enumerate(table.rows, 1) if row.report.profile.get("kind") == kind}
        lines = [
            [str(number), text.plain(row.backend), *line]
            for number, row in profiled.items()
            for line in profile_lines(row.report)[:_ROWS_OF_A_PROFILE]
        ]
        if lines:
            file = next(iter(profiled.values())).report.profile["file"]
            note = f"Each job's folder has more in report.md, and all in {file}."
            yield Section(title, ["#", "backend", *PROFILE_HEADINGS], lines, (1, 2), [note])


PROFILE_HEADINGS = ("name", "count", "own ms", "share")


def profile_lines(report: Report) -> list[list[str]]:
    return [
        [text.plain(row["name"]), text.number(row["count"]), text.number(row["ms"]), f"{row['share']:.0%}"]
        for row in report.profile.get("rows", ())
    ]
