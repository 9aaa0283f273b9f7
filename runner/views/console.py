"""The terminal: at most 100 columns, and plain text when piped."""

import sys
import textwrap
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.text import Text

from runner.views.text import plain

WIDTH = 100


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


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        print(f"Warning: {plain(problem)}", file=sys.stderr)
