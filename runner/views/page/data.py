"""What the page's script is given. Whatever takes a rule is decided here, where the other views share it."""

import dataclasses
import functools
import re
from collections.abc import Hashable
from typing import Any

from runner import __version__
from runner.codec import JsonObject
from runner.results.metrics import METRICS, QUALITY, is_rough
from runner.results.redaction import end_of_log, without_processes
from runner.results.report import Report, Row
from runner.results.table import Table
from runner.results.verdicts.funnel import STEPS
from runner.results.verdicts.ranking import rank_table
from runner.results.verdicts.work import (
    TRAFFIC,
    Workload,
    agreement_of,
    direction,
    is_rankable,
    is_work,
    latency_ms,
    machine_of,
    memory_mib,
    p95_column,
    speedup_of,
    throughput,
    workload_of,
)
from runner.results.warnings import WarningKind
from runner.schema.metric import Quality
from runner.status import FAULTS
from runner.views import text
from runner.views.answers import answers
from runner.views.candidates import baseline_title
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.page.machines import hardware_labels, list_machines
from runner.views.remarks import answers_apart
from runner.views.sections import named_funnels, sections

_AS_THEY_ARE = (
    *("job", "model", "backend", "dtype", "batch_size", "strategy", "status", "stage", "samples", "examples"),
    *("score", "speedup", "disturbed", "source", "ttft_p50_ms", "export_s", "cost_per_million", "relative_error"),
)
_DERIVED = (
    *("hub", "quantization", "precision", "settings", "run", "hardware", "workload", "ranked", "order", "rank"),
    *("outcome", "speedup_low", "speedup_high", "direction", "baseline", "throughput", "unit", "latency", "is_mean"),
    *("rough", "memory", "answers", "agreement", "random", "distribution", "warnings", "doubts", "command", "machine"),
    *("versions", "time", "latency_p95_ms", "load", "error", "log"),
)
# These have a column or a control of their own.
_SHOWN = (
    *("model", "task", "scenario", "backend", "dtype", "quantization", "hardware", "batch_size", "sequence_length"),
    *("strategy", "new_tokens", "machine.cpu"),
)
# Warnings that cast doubt on a rank, and so are marked in the leaderboard.
_DOUBTS = {
    *(WarningKind.DISTURBED, WarningKind.OTHER_LOAD, WarningKind.OTHER_GPU_LOAD, WarningKind.STEAL),
    *(WarningKind.THROTTLED, WarningKind.FEW_PAIRS, WarningKind.BASELINE_MISMATCH, WarningKind.OTHER_ARCHITECTURE),
    *(WarningKind.SLOW_SENDER, WarningKind.UNCONFIRMED, WarningKind.FAILED_REQUESTS),
}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_LOG_BYTES, _MOST_LOGS = 2000, 500


class _Numbered(dict[Hashable, int]):
    """Gives each value a number, so that thousands of rows need not repeat it."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def page_data(table: Table) -> JsonObject:
    differing = [key for key in differing_keys(table) if key not in _SHOWN and not is_work(key)]
    of_a_run = [key for key in differing if key in ("tag", "run", "folder") or key.startswith(("versions.", "meta."))]
    of_a_job = [key for key in differing if key not in of_a_run]
    boards, versions, warnings = _Numbered(), _Numbered(), _Numbered()
    by_task = "task" in differing_keys(table)
    board_of = {report: boards[by_task and report.row["task"], workload_of(report)] for report in table.reports}
    ranking, hardware, (machines, machine_of_row) = rank_table(table), hardware_labels(table), list_machines(table)
    ranks = {place.report: place.rank for place in ranking.places_across(board_of.__getitem__)}
    outcomes = {report: "tied" for answer in answers(table) for report in answer.tied}
    outcomes |= {answer.choice: "chosen" for answer in answers(table) if answer.choice}
    failed = [report for report in table.reports if report.status in FAULTS][:_MOST_LOGS]
    logs = {report: end_of_log(report, _LOG_BYTES) for report in failed}
    quality = [figure for figure in QUALITY if table.has(figure.name)]
    figures = [metric.name for figure in quality for metric in figure.metrics()]

    @functools.cache
    def label(values: tuple[object, ...], keys: tuple[str, ...]) -> str:
        return settings_label(dict(zip(keys, values, strict=True)), keys, differing)

    def line(row: Row, report: Report) -> list[Any]:
        speedup, p95 = speedup_of(row), p95_column(row)
        return [
            *map(row.__getitem__, (*_AS_THEY_ARE, *figures)),
            _is_on_the_hub(row, report),
            text.quantization(row) if row["quantization"] not in (None, "none") else None,
            text.precision(row) or None,
            *(label(tuple(map(row.get, keys)), tuple(keys)) for keys in (of_a_job, of_a_run)),
            hardware[row["hardware"], machine_of(report)],
            board_of[report],
            is_rankable(row),
            ranking.positions.get(report),
            ranks.get(report),
            outcomes.get(report) or text.why_unranked(row) or row["dropped"],
            *((speedup.low, speedup.high) if speedup else (None, None)),
            direction(row),
            baseline_title(report),
            *throughput(row),
            latency_ms(row),
            row["latency_p50_ms"] is None,
            is_rough(p95, row),
            memory_mib(row),
            text.answers(row, with_figure=False),
            agreement_of(row) if row["examples"] or row["source"] else None,
            text.is_random(row),
            report.distribution,
            [warnings[note] for note in (*(own.message for own in report.warnings), _apart(row)) if note],
            [warnings[own.message] for own in report.warnings if own.kind in _DOUBTS],
            text.command(report),
            machine_of_row.get(report),
            versions[tuple(report.versions.items())],
            report.finished_at,
            row[p95],
            _load(row, report) if report.load else None,
            report.error and without_processes(report.error),
            logs.get(report),
        ]

    return {
        "version": __version__,
        "fields": [*_AS_THEY_ARE, *figures, *_DERIVED],
        "rows": [line(row, report) for row, report in zip(table.rows, table.reports, strict=True)],
        "workloads": [_described(*board) for board in boards],  # type: ignore[misc]
        "machines": machines,
        "versions": list(map(dict, versions)),  # type: ignore[arg-type]
        "warnings": [without_processes(str(message)) for message in warnings],
        "labels": {
            name: [METRICS[name].label, METRICS[name].unit] for name in (*_AS_THEY_ARE, *_DERIVED) if name in METRICS
        },
        "quality": [_axis(figure) for figure in quality],
        "funnel": {"steps": STEPS, "counts": [[name, funnel.counts] for name, funnel in named_funnels(table).items()]},
        "sections": [dataclasses.asdict(section) for section in sections(table)],
    }


def _load(row: Row, report: Report) -> JsonObject:
    """For the chart of response time against rate, which joins a candidate's rows of different rates."""
    work = workload_of(report)
    others = tuple(pair for pair in work.others if pair[0] not in TRAFFIC or pair[1] == "constant")
    return {
        "curve": [point[:2] for point in report.load.get("curve", ())],
        "measured": report.load.get("measured", []),
        "limit": row["response_limit_ms"],
        "capacity": text.capacity(row),
        "request": dataclasses.replace(work, others=others).describe(),
    }


def _apart(row: Row) -> str | None:
    return (words := answers_apart(row)) and words[0].upper() + words[1:]


def _described(task: str | None, work: Workload) -> dict[str, str]:
    start = f"{task}, " if task else ""
    return {"title": start + work.describe(), "family": start + work.describe(strategy=False)}


def _is_on_the_hub(row: Row, report: Report) -> bool:
    """A folder's name can look like an id."""
    if report.imported:
        return bool(_HUB_ID.fullmatch(model := row["model"] or "")) and not model.startswith("local-")
    return report.model.get("source") == "hub"


def _axis(figure: Quality) -> tuple[str, str, int, int]:
    """Its column, its title, the factor that it is drawn with, and 1 where more is better."""
    sign = 1 if figure.better == "higher" else -1
    if figure.in_percent:
        return figure.name, f"{figure.label} (%)", 100, sign
    return figure.name, figure.label, 1, sign
