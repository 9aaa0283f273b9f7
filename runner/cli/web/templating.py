"""Renders the app's HTML from templates/. Every value is escaped, unless it is `Markup`."""

import html
from importlib import resources

import jinja2
from markupsafe import Markup

from runner.results.redaction import without_processes, without_tokens


def escaped(value: object) -> Markup:
    """Unlike Jinja's escaping, it keeps out secrets, other programs' names, and the signs of Gradio's templates."""
    if isinstance(value, Markup):
        return value
    text = html.escape(without_processes(without_tokens(str(value))))
    return Markup(text.translate({ord(sign): f"&#{ord(sign)};" for sign in "${}`\\"}))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("runner.cli.web"),
    autoescape=True,
    finalize=escaped,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def resource(name: str) -> str:
    """A script or style sheet of this package."""
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def render(template: str, **values: object) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def snippet(name: str, *values: object) -> str:
    """A macro of snippets.html."""
    return str(getattr(_TEMPLATES.get_template("snippets.html").module, name)(*values))
