"""How a run stands. That follows from its process and its rows, and not from what was last asked of it."""

from collections.abc import Sequence
from pathlib import Path

from runner.cli.web.run import Run, RunState
from runner.job.folder import STAGE_FILE, JobFolder
from runner.results.report import Report
from runner.status import FAULTS, Status

RUNNING, WAITING = "Running", "Waiting"


def standing_of(run: Run | None, reports: Sequence[Report]) -> str:
    """`run` is None for a folder that the command line wrote."""
    if run and run.state == RunState.CANCELLED:
        return "Cancelling" if run.process() else "Cancelled"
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


def _is_at_work(report: Report) -> bool:
    return Path(report.path, STAGE_FILE).exists() and JobFolder(Path(report.path)).is_claimed()
