"""The table in the terminal: at most 100 columns, and plain text when piped."""

import sys
import textwrap
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from runner.results.table import Table
from runner.views.overview import Overview, overview

WIDTH = 100
STYLES = {"ok": "green", "unsupported": "yellow", "incomplete": "yellow"}
_NARROWEST_SETTING = 11
# What gives way, in this order, when the settings need the room. summary.md keeps them all.
_SPARE = ("peak MiB", "samples/s", "p95 ms")
_RULE = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def make_console(file: TextIO | None = None) -> Console:
    console = Console(file=file or sys.stdout, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    return console


def say(console: Console, message: str, style: str = "") -> None:
    """Wraps between words only, so that paths can be copied."""
    lines = textwrap.wrap(
        message, console.width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    console.print(Text("\n".join(lines), style), soft_wrap=True)


def show_table(console: Console, table: Table) -> None:
    view = overview(table)
    console.print()
    say(console, view.title, "bold")
    for line in console.render_lines(_grid(view, console.width), pad=False):
        row = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        row.rstrip()
        console.print(row, soft_wrap=True)
    console.print()
    for notes, style in ((view.findings, ""), (view.failures, "red"), (view.warnings, "yellow"), (view.legend, "dim")):
        for note in notes:
            say(console, note, style)


def _grid(view: Overview, width: int) -> RichTable:
    count = len(view.settings)
    headings = ["#", *view.settings, *view.figures]
    columns = [[str(number) for number in range(1, len(view.cells) + 1)], *map(list, zip(*view.cells, strict=True))]
    if count > 4:
        # Too many to stand side by side: the rest share a column.
        merged = [
            " ".join(f"{key}={cell}" for key, cell in zip(view.settings[2:], line[2:count], strict=True) if cell)
            for line in view.cells
        ]
        headings[3 : count + 1], columns[3 : count + 1], count = ["other settings"], [merged], 3
    widths = [
        max(*map(cell_len, column), *map(cell_len, heading.split(" ", 1)))
        for heading, column in zip(headings, columns, strict=True)
    ]

    def excess(cap: int) -> int:
        return (
            sum(min(size, cap) if 0 < index <= count else size for index, size in enumerate(widths))
            + 2 * (len(widths) - 1)
            - width
        )

    for spare in _SPARE:
        if spare in headings and excess(2 * _NARROWEST_SETTING) > 0:
            index = headings.index(spare)
            del headings[index], columns[index], widths[index]
    cap = next((cap for cap in range(width, 4, -1) if excess(cap) <= 0), 4)
    grid = RichTable(box=_RULE, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for index, heading in enumerate(headings):
        setting = 0 < index <= count
        justify: JustifyMethod = "left" if setting or index == len(headings) - 1 else "right"
        grid.add_column(
            Text(heading), justify=justify, width=min(widths[index], cap) if setting else widths[index], overflow="fold"
        )
    for status, *line in zip(view.statuses, *columns, strict=True):
        grid.add_row(*map(Text, line[:-1]), Text(line[-1], STYLES.get(status, "red")))
    return grid
