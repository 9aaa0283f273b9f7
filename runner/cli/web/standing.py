"""How a run stands and what it answers. Both follow from its process and its rows."""

from collections.abc import Sequence
from pathlib import Path

from runner.cli.web.forms.decide import DecideForm
from runner.cli.web.run import Run, RunState
from runner.cli.web.wording import VISITOR
from runner.job.folder import STAGE_FILE, JobFolder
from runner.results.report import Report
from runner.results.table import Table
from runner.status import FAULTS, Status
from runner.views.answers import Answer, answers

RUNNING, WAITING = "Running", "Waiting"


def standing_of(run: Run | None, reports: Sequence[Report]) -> str:
    """`run` is None for a folder that the command line wrote."""
    if run and not run.is_open and run.process():
        return "Cancelling"
    if run and run.state != RunState.DONE:
        return run.state.capitalize()
    unfinished = [report for report in reports if report.status == Status.INCOMPLETE]
    if not run and any(map(_is_at_work, unfinished)):
        return RUNNING
    # A race that runs out of time leaves candidates untried, and still ends with an answer.
    if unfinished and not any(report.race.keys() & {"verdict", "answer"} for report in reports):
        return "Unfinished"
    if not any(report.status == Status.OK for report in reports):
        return "Failed"
    failed = sum(
        report.status in FAULTS or (report.status == Status.MISMATCH and not report.race) for report in reports
    )
    return f"Done, but {failed} of {len(reports)} jobs failed" if failed else "Done"


def answers_of(run: Run | None, table: Table) -> list[Answer]:
    found = answers(table, VISITOR)
    # Its verdict comes first. Any other answer is about rows that an interrupted Resume has left.
    return found[:1] if run and run.values.get("kind") == DecideForm.kind else found


def _is_at_work(report: Report) -> bool:
    return Path(report.path, STAGE_FILE).exists() and JobFolder(Path(report.path)).is_claimed()
