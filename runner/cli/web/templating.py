"""Renders the app's HTML from templates/. Every value is escaped, unless it is `Markup`."""

import jinja2
from markupsafe import Markup

from runner.cli.web.wording import escape, for_the_form


def escaped(value: object) -> Markup:
    """With more care than Jinja's own escaping: see `escape`."""
    return value if isinstance(value, Markup) else Markup(escape(value))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("runner.cli.web"),
    autoescape=True,
    finalize=escaped,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["for_the_form"] = for_the_form


def render(template: str, **values: object) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def snippet(name: str, *values: object) -> str:
    """A macro of snippets.html."""
    return str(getattr(_TEMPLATES.get_template("snippets.html").module, name)(*values))
