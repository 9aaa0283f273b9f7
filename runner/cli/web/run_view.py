"""One run as HTML: its answer or where it stands, its table, and each job's report."""

import os
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from runner.cli.web.download import shipped_files
from runner.cli.web.queue import Queue
from runner.cli.web.race_table import race_tables
from runner.cli.web.run import Run, RunState
from runner.cli.web.standing import answers_of, standing_of
from runner.cli.web.templating import escaped, render
from runner.cli.web.uploads import EXAMPLES_FOLDER
from runner.results.collect import Collector
from runner.results.redaction import end_of_log
from runner.results.row import Row, make_row
from runner.results.table import Table, build_table
from runner.status import Status
from runner.views import text
from runner.views.answers import tied_rows
from runner.views.candidates import candidate_name
from runner.views.overview import overview
from runner.views.page.answer import answers_html
from runner.views.progress import STAGES
from runner.views.sections import Section, sections

_LOG_BYTES = 16_000
_MOST_JOBS = 100


@dataclass(frozen=True)
class _Standing:
    heading: str
    mistake: str | None = None
    # While it runs: its job and stage, and how many jobs have ended.
    doing: str = ""
    ended: int = 0
    total: int = 0


@dataclass(frozen=True)
class _Job:
    heading: str
    figures: list[tuple[str, str]]
    is_open: bool = False
    stage: str | None = None
    error: str = ""
    log: str | None = None


def run_html(folder: Path, name: str, queue: Queue) -> str:
    """`name` is what the app calls the run."""
    run, table = queue.runs.get(folder), build_table(Collector().collect([folder]).reports)
    is_open, too_many = bool(run and run.is_open), len(table.rows) > _MOST_JOBS
    found = [] if is_open else answers_of(run, table)
    files = shipped_files(folder) if any(answer.choice for answer in found) else []
    ended = [report for report in table.reports if report.status != Status.INCOMPLETE]
    listed = ended if is_open else table.reports
    if too_many:
        listed = []
    races = [] if is_open else list(race_tables(table))
    places = {line.row.job: place for race in races for place, line in enumerate(race.lines)}
    in_order = sorted(listed, key=lambda report: places.get(report.job, len(places)))
    page = render(
        "run.html",
        name=name,
        standing=_standing(run, table, queue),
        is_open=is_open,
        is_the_apps=run is not None,
        answers=Markup(answers_html(found, escaped)),
        download_mib=text.number(sum(file.stat().st_size for file in files) / 2**20) if files else "",
        has_report=bool(ended),
        too_many=len(table.rows) if too_many else 0,
        races=races,
        sections=_sections(build_table(listed)) if listed and not races else [],
        jobs=[_job(make_row(report)) for report in in_order],
    )
    return str(page).replace(escaped(f"{folder / EXAMPLES_FOLDER}{os.sep}"), "")


def _standing(run: Run | None, table: Table, queue: Queue) -> _Standing:
    if run in (waiting := queue.waiting()):
        return _Standing(f"Waiting, at position {waiting.index(run) + 1} of {len(waiting)}")
    if not run or run.state != RunState.RUNNING:
        return _Standing(standing_of(run, table.reports), run.reason if run else None)
    ended = sum(row.status != Status.INCOMPLETE for row in table.rows)
    total = max(len(table.rows), len(run.values.get("backend", ())))
    job, stage = next(reversed(queue.stages.items()), ("", "starting"))
    candidate = next((f"{candidate_name(row)}: " for row in table.rows if row.job == job), "")
    heading = f"Running, {ended} of {total} jobs ended" if total else "Running"
    return _Standing(heading, None, candidate + STAGES.get(stage, stage), ended, total)


def _sections(table: Table) -> list[Section]:
    view = overview(table, in_brief=True, tied=tied_rows(table))
    lines = [[str(number), *cells] for number, cells in enumerate(view.cells, 1)]
    notes = [*view.findings, *view.warnings, *view.legend]
    return [Section(view.title, ["#", *view.settings, *view.figures], lines, notes=notes), *sections(table)]


def _job(row: Row) -> _Job:
    report = row.report
    heading = f"{candidate_name(row)}: {report.status}"
    if report.disturbed:
        heading += ", disturbed"
    figures = text.all_figures(row)
    if report.status == Status.OK:
        return _Job(heading, figures)
    # A race drops many candidates, and those need no second look.
    return _Job(
        heading, figures, not report.was_dropped, report.stage, str(report.error), end_of_log(report, _LOG_BYTES)
    )
