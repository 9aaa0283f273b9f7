"""What the page's script is given. Whatever takes a rule is decided here, where the other views share it."""

import dataclasses
import re
from collections.abc import Hashable

from runner import __version__
from runner.codec import JsonObject
from runner.results.metrics import METRICS, QUALITY
from runner.results.redaction import end_of_log, without_processes
from runner.results.row import Row
from runner.results.table import Table
from runner.results.verdicts.funnel import STEPS
from runner.results.warnings import WarningKind
from runner.results.workload import Workload, is_work
from runner.schema.metric import Quality
from runner.status import FAULTS
from runner.views import text
from runner.views.answers import answers
from runner.views.candidates import baseline_title, variant_name
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.page.machines import hardware_labels, list_machines
from runner.views.page.standings import standings
from runner.views.remarks import answers_apart
from runner.views.sections import named_funnels, sections

_AS_THEY_ARE = (
    *("job", "model", "backend", "dtype", "batch_size", "strategy", "status", "stage", "samples", "examples"),
    *("score", "speedup", "disturbed", "source", "ttft_p50_ms", "export_s", "cost_per_million", "relative_error"),
    *("capacity_low", "capacity_high"),
)
# These have a column or a control of their own.
_SHOWN = (
    *("model", "task", "scenario", "backend", "dtype", "quantization", "hardware", "batch_size", "sequence_length"),
    *("strategy", "new_tokens", "machine.cpu"),
)
# Warnings that are marked in the leaderboard.
_AGAINST_A_RANK = {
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
    board_of = {row: boards[by_task and row.task, row.workload] for row in table.rows}
    hardware, (machines, machine_of) = hardware_labels(table), list_machines(table)
    standing = standings(table, board_of.__getitem__)
    order = {row: position for position, row in enumerate(table.ranking.fastest_first(table.rows))}
    limits = {answer.choice: answer.min_agreement for answer in answers(table)}
    failed = [row for row in table.rows if row.status in FAULTS][:_MOST_LOGS]
    logs = {row: end_of_log(row.report, _LOG_BYTES) for row in failed}
    quality = [figure for figure in QUALITY if table.has(figure.name)]
    columns = [*_AS_THEY_ARE, *(metric.name for figure in quality for metric in figure.metrics())]

    def line(row: Row) -> JsonObject:
        notes = [*(warning.message for warning in row.report.warnings), _apart(row)]
        return {
            **{column: row.get(column) for column in columns},
            **_of_the_row_alone(row),
            "settings": settings_label(row, of_a_job, differing),
            "run": settings_label(row, of_a_run, differing),
            "hardware": hardware[row.hardware, row.processor],
            "workload": board_of[row],
            "order": order.get(row),
            **vars(standing[row]),
            **_adjusted(row, table.ranking.speed(row) if row.is_load and row in order else None),
            "warnings": [warnings[note] for note in notes if note],
            "marked": [warnings[warning.message] for warning in row.report.warnings if warning.kind in _AGAINST_A_RANK],
            "machine": machine_of.get(row),
            "versions": versions[tuple(row.report.versions.items())],
            "log": logs.get(row),
            "min_agreement": limits.get(row),
        }

    lines = [line(row) for row in table.rows]
    fields = list(lines[0]) if lines else []
    return {
        "version": __version__,
        "fields": fields,
        "rows": [list(cells.values()) for cells in lines],
        "workloads": [_described(*board) for board in boards],  # type: ignore[misc]
        "machines": machines,
        "versions": list(map(dict, versions)),  # type: ignore[arg-type]
        "warnings": [without_processes(str(message)) for message in warnings],
        "labels": {name: [metric.label, metric.unit] for name, metric in METRICS.items()},
        "quality": [_axis(figure) for figure in quality],
        "funnel": {"steps": STEPS, "counts": [[name, funnel.counts] for name, funnel in named_funnels(table).items()]},
        "sections": [dataclasses.asdict(section) for section in sections(table)],
    }


def _of_the_row_alone(row: Row) -> JsonObject:
    return {
        "name": variant_name(row),
        "hub": _is_on_the_hub(row),
        "quantization": text.quantization(row) if row.quantization not in (None, "none") else None,
        "precision": text.precision(row) or None,
        "ranked": row.is_rankable,
        "raced": "turns" in row.report.race,
        "speedup_low": row.speedup and row.speedup.low,
        "speedup_high": row.speedup and row.speedup.high,
        "direction": row.direction,
        "baseline": baseline_title(row),
        "throughput": row.throughput,
        "unit": row.throughput_unit,
        "latency": row.latency_ms,
        "is_mean": row["latency_p50_ms"] is None,
        "p95_ms": row.p95_ms,
        "prepares": row.p95_ms != row[row.p95_column],
        "rough": text.is_rough(row, row.p95_column),
        "memory": row.memory_mib,
        "answers": text.answers(row, with_figure=False),
        "agreement": row.agreement if row.examples or row.source else None,
        "random": text.is_random(row),
        "distribution": row.report.distribution,
        "command": text.command(row.report),
        "time": row.report.finished_at,
        "load": _load(row) if row.report.load else None,
        "error": row.error and without_processes(row.error),
    }


def _adjusted(row: Row, speed: float | None) -> JsonObject:
    """What a row under load is ranked by: its figure had the machine run at its usual speed."""
    is_a_rate = row.load_speed == row.throughput
    return {
        "adjusted_throughput": speed if is_a_rate else None,
        "adjusted_p95_ms": 1e3 / speed if speed and not is_a_rate else None,
    }


def _load(row: Row) -> JsonObject:
    """For the chart of response time against rate, which joins a candidate's rows of different rates."""
    return {
        "curve": [point[:2] for point in row.report.load.get("curve", ())],
        "measured": row.report.load.get("measured", []),
        "limit": row["response_limit_ms"],
        "capacity": text.capacity(row),
        "request": row.workload.at_any_rate().describe(),
    }


def _apart(row: Row) -> str | None:
    return (words := answers_apart(row)) and words[0].upper() + words[1:]


def _described(task: str | None, work: Workload) -> dict[str, str]:
    start = f"{task}, " if task else ""
    return {"title": start + work.describe(), "family": start + work.describe(strategy=False)}


def _is_on_the_hub(row: Row) -> bool:
    """A folder's name can look like an id."""
    if row.report.imported:
        return bool(_HUB_ID.fullmatch(model := row.model or "")) and not model.startswith("local-")
    return row.report.model.get("source") == "hub"


def _axis(figure: Quality) -> tuple[str, str, int, int]:
    """Its column, its title, the factor that it is drawn with, and 1 where more is better."""
    sign = 1 if figure.better == "higher" else -1
    if figure.in_percent:
        return figure.name, f"{figure.label} (%)", 100, sign
    return figure.name, figure.label, 1, sign
