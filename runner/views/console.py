"""The terminal: at most 100 columns, and plain text when piped."""

import sys
import textwrap
from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.text import Text

from runner.views.text import plain

WIDTH = 100
INDENT = "  "


def make_console(file: TextIO | None = None) -> Console:
    console = Console(file=file or sys.stdout, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    return console


def wrap(message: str, width: int) -> list[str]:
    """Between words only, so that paths can be copied."""
    return textwrap.wrap(message, width, subsequent_indent=INDENT, break_long_words=False, break_on_hyphens=False)


def say(console: Console, message: str, style: str = "") -> None:
    console.print(Text("\n".join(wrap(message, console.width)), style), soft_wrap=True)


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        print(f"Warning: {plain(problem)}", file=sys.stderr)
