"""How a command that has results ends: the table, and the exit code."""

from collections.abc import Iterable

from rich.console import Console

from runner.results.table import Table
from runner.runs.sweep.summary import CSV_FILE, PAGE_FILE, Summary
from runner.status import Status
from runner.views.console import warn
from runner.views.terminal import show_table


def show_results(console: Console, summary: Summary, table: Table) -> None:
    warn(summary.found.problems)
    if table.rows:
        show_table(console, table)
    if (summary.folder / PAGE_FILE).exists():
        console.print(f"Report:  {summary.folder / PAGE_FILE}", soft_wrap=True)
    console.print(f"Results: {summary.folder / CSV_FILE}", soft_wrap=True)


def exit_code(statuses: Iterable[str]) -> int:
    seen = set(statuses)
    return 0 if Status.OK in seen and seen <= {Status.OK, Status.UNSUPPORTED} else 1
