"""One run as HTML: where it stands, and each job's report as it ends."""

import html
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from runner.jobs.folder import LOG_FILE
from runner.results.collect import Collector
from runner.results.metrics import METRICS
from runner.results.report import Report
from runner.results.table import Table, build_table
from runner.sharing.anonymous import without_tokens
from runner.status import Status
from runner.views import text
from runner.views.overview import overview
from runner.views.progress import STAGES
from runner.views.sections import sections
from runner.web.queue import Queue, Run

_LOG_BYTES = 16_000
_MOST_JOBS = 100


def queue_line(queue: Queue) -> str:
    running = any(run.state == "running" for run in list(queue.runs.values()))
    return f"<p>{'One run is' if running else 'No run is'} at work, and {len(queue.waiting())} waiting.</p>"


def run_html(folder: Path, name: str, queue: Queue) -> str:
    """`name` is what the app calls the run."""
    run, table = queue.runs.get(folder), build_table(Collector().collect([folder]).reports)
    parts = [f'<p class="note">{escape(name)}</p>', *([_standing(run, table, queue)] if run else [])]
    if len(table.rows) > _MOST_JOBS:
        parts.append(f"<p>{len(table.rows):,} jobs, too many to show here.</p>")
    elif ended := [
        report for report in table.reports if report.status != Status.INCOMPLETE or not (run and run.is_open)
    ]:
        parts += [_summary(build_table(ended)), *map(_job, ended)]
    if any(report.status != Status.INCOMPLETE for report in table.reports):
        parts.append(f'<p><a href="report?run={quote(name)}" target="_blank">Open this run\'s report page</a></p>')
    return "".join(parts)


def escape(value: object) -> str:
    """Gradio's HTML component has templates, whose signs are kept out too."""
    return html.escape(without_tokens(str(value))).translate({ord(sign): f"&#{ord(sign)};" for sign in "${}`\\"})


def _standing(run: Run, table: Table, queue: Queue) -> str:
    if run in (waiting := queue.waiting()):
        return f"<h3>Waiting, at position {waiting.index(run) + 1} of {len(waiting)}</h3>"
    if run.state != "running":
        return f"<h3>{escape(run.state.capitalize())}</h3><p>{escape(run.reason)}</p>"
    ended, total = sum(row["status"] != Status.INCOMPLETE for row in table.rows), len(run.values.get("backend", ()))
    job, stage = queue.stage or ("", "starting")
    backend = next((f"{row['backend']}: " for row in table.rows if row["job"] == job), "")
    return (
        f"<h3>Running, {ended} of {total} jobs ended</h3><progress value={ended} max={total}></progress>"
        f"<p>{escape(backend + STAGES.get(stage, stage))}…</p>"
    )


def _summary(table: Table) -> str:
    view = overview(table)
    lines = [[str(number), *cells] for number, cells in enumerate(view.cells, 1)]
    parts = [f"<p>{escape(view.title)}</p>", _table(["#", *view.settings, *view.figures], lines)]
    parts += [f'<p class="note">{escape(note)}</p>' for note in (*view.findings, *view.warnings, *view.legend)]
    for section in sections(table):
        parts += [f"<h4>{escape(section.title)}</h4>", _table(section.headings, section.lines)]
    return "".join(parts)


def _job(report: Report) -> str:
    row = report.row
    heading = f"{escape(row['backend'])}: {report.status}" + ", disturbed" * report.disturbed
    figures = [
        (metric.label, f"{text.metric(row, name)} {metric.unit}")
        for name, metric in METRICS.items()
        if row[name] is not None
    ]
    body = _table(["Metric", "Value"], figures) if figures else ""
    if report.status == Status.OK:
        return f"<details><summary>{heading}</summary>{body}</details>"
    log = _log_tail(Path(report.path, LOG_FILE))
    body = f'<p class="wrong">At {escape(report.stage)}: {escape(report.error)}</p>{body}'
    body += f"<details><summary>Log</summary><pre>{escape(log)}</pre></details>" if log else ""
    return f"<details open><summary>{heading}</summary>{body}</details>"


def _log_tail(log: Path) -> str:
    if log.is_symlink() or not log.is_file():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_BYTES))
        return file.read().decode(errors="replace").strip()


def _table(headings: Iterable[str], lines: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in line)}</tr>" for line in lines)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
