"""The answers as HTML, for the top of the page and of a run in the app. They show before any script has run."""

from collections.abc import Callable, Sequence

import jinja2

from runner.results.redaction import without_processes
from runner.views.answers import Answer

_OPEN = 2
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("runner.views", "page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.filters["without_processes"] = without_processes


def answers_html(found: Sequence[Answer], escape: Callable[[str], str] = str) -> str:
    found = sorted(found, key=lambda answer: answer.choice is None)  # What can be shipped leads.
    # Folding away a single answer would save no room.
    count = len(found) if len(found) <= _OPEN + 1 else _OPEN
    return TEMPLATES.get_template("answers.html").render(shown=found[:count], folded=found[count:], escape=escape)
