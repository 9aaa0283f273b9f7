"""One run as HTML: its answer or where it stands, its table, and each job's report."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from runner.results.collect import Collector
from runner.results.metrics import METRICS
from runner.results.redaction import end_of_log
from runner.results.report import Report
from runner.results.table import Table, build_table
from runner.status import Status
from runner.views import text
from runner.views.answers import answers, tied_rows
from runner.views.candidates import candidate_name
from runner.views.overview import overview
from runner.views.page.answer import answers_html
from runner.views.progress import STAGES
from runner.views.sections import sections
from runner.web.download import shipped_files
from runner.web.queue import Queue
from runner.web.run import Run, RunState
from runner.web.standing import standing_of
from runner.web.uploads import EXAMPLES_FOLDER
from runner.web.wording import escape, for_the_form

_LOG_BYTES = 16_000
_MOST_JOBS = 100


def run_html(folder: Path, name: str, queue: Queue) -> str:
    """`name` is what the app calls the run."""
    run, table = queue.runs.get(folder), build_table(Collector().collect([folder]).reports)
    is_open = bool(run and run.is_open)
    parts = [_standing(run, table, queue)]
    if not is_open:
        parts += [answers_html(answers(table), lambda words: escape(for_the_form(words))), _links(folder, name, table)]
    if len(table.rows) > _MOST_JOBS:
        parts.append(f"<p>It has {len(table.rows):,} jobs. Its report page lists them.</p>")
    elif ended := [report for report in table.reports if report.status != Status.INCOMPLETE or not is_open]:
        parts += [_summary(build_table(ended)), "<h4>Each job</h4>", *map(_job, ended)]
    parts.append(f'<p class="note">This is the run {escape(name)}.</p>')
    return "".join(parts).replace(escape(f"{folder / EXAMPLES_FOLDER}{os.sep}"), "")


def _standing(run: Run | None, table: Table, queue: Queue) -> str:
    if run in (waiting := queue.waiting()):
        return f"<h3>Waiting, at position {waiting.index(run) + 1} of {len(waiting)}</h3>"
    if not run or run.state != RunState.RUNNING:
        reason = f'<p class="mistake">{escape(for_the_form(run.reason))}</p>' if run and run.reason else ""
        return f"<h3>{standing_of(run, table.reports)}</h3>{reason}"
    ended = sum(row["status"] != Status.INCOMPLETE for row in table.rows)
    total = max(len(table.rows), len(run.values.get("backend", ())))
    job, stage = next(reversed(queue.stages.items()), ("", "starting"))
    doing = next((f"{candidate_name(report)}: " for report in table.reports if report.job == job), "")
    bar = f", {ended} of {total} jobs ended</h3><progress value={ended} max={total}>" if total else "</h3><progress>"
    return f"<h3>Running{bar}</progress><p>{escape(doing + STAGES.get(stage, stage))}…</p>"


def _links(folder: Path, name: str, table: Table) -> str:
    links = []
    if (files := shipped_files(folder)) and any(answer.choice for answer in answers(table)):
        size = text.number(sum(file.stat().st_size for file in files) / 2**20)
        links.append(f'<a class="download" href="ship?run={quote(name)}" download>Download the model ({size} MiB)</a>')
    if any(report.status != Status.INCOMPLETE for report in table.reports):
        links.append(f'<a href="report?run={quote(name)}" target="_blank">Open the report, with its charts</a>')
    return f'<p class="links">{"".join(links)}</p>'


def _summary(table: Table) -> str:
    view = overview(table, in_brief=True, tied=tied_rows(table))
    lines = [[str(number), *cells] for number, cells in enumerate(view.cells, 1)]
    parts = [f"<h4>{escape(view.title)}</h4>", _table(["#", *view.settings, *view.figures], lines)]
    notes = (*view.findings, *view.warnings, *view.legend)
    parts += [f'<p class="note">{escape(for_the_form(note))}</p>' for note in notes]
    for section in sections(table):
        parts += [f"<h4>{escape(section.title)}</h4>", _table(section.headings, section.lines)]
    return "".join(parts)


def _job(report: Report) -> str:
    row = report.row
    heading = f"{escape(candidate_name(report))}: {report.status}" + (", disturbed" if report.disturbed else "")
    figures = [
        (metric.label, f"{text.metric(row, name)} {metric.unit}")
        for name, metric in METRICS.items()
        if row[name] is not None
    ]
    body = _table(["Metric", "Value"], figures) if figures else ""
    if report.status == Status.OK:
        return f"<details><summary>{heading}</summary>{body}</details>"
    body = f'<p class="mistake">At {escape(report.stage)}: {escape(for_the_form(str(report.error)))}</p>{body}'
    if log := end_of_log(report, _LOG_BYTES):
        body += f"<details><summary>Log</summary><pre>{escape(log)}</pre></details>"
    # A race drops many candidates, and those need no second look.
    return f"<details{' open' if not row['dropped'] else ''}><summary>{heading}</summary>{body}</details>"


def _table(headings: Iterable[str], lines: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in line)}</tr>" for line in lines)
    return f'<div class="scroll" tabindex="0"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
