"""How a command that has results ends: the table, and the exit code."""

import sys
from collections.abc import Iterable

from rich.console import Console

from runner.results.table import Table
from runner.sweep.summary import CSV_FILE, Summary
from runner.views.terminal import show_table
from runner.views.text import plain


def show_results(console: Console, summary: Summary, table: Table) -> None:
    for problem in summary.problems:
        print(f"Warning: {plain(problem)}", file=sys.stderr)
    if table.rows:
        show_table(console, table)
    console.print(f"Results: {summary.folder / CSV_FILE}", soft_wrap=True)


def exit_code(statuses: Iterable[str]) -> int:
    seen = set(statuses)
    return 0 if "ok" in seen and seen <= {"ok", "unsupported"} else 1
