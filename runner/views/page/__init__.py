"""report.html: one page that works from disk, and asks the network for nothing."""

import dataclasses
import functools
import html
import json
import string
from dataclasses import dataclass
from importlib import resources, util
from pathlib import Path

from runner.results.table import Table
from runner.views.page.data import page_data

# A page that starts otherwise is never replaced.
START = "<!doctype html>\n<!-- Written by runner -->"
_SCRIPTS = ("core.js", "leaderboard.js", "charts.js", "plots.js", "details.js", "start.js")


@dataclass
class Front:
    title: str | None = None
    introduction: str | None = None
    citation: str | None = None


def render(table: Table, front: Front, version: str | None = None) -> str:
    """Given the `version` of the results, the page asks its server for that, and loads anew when it changes."""
    data = page_data(table) | {"front": dataclasses.asdict(front), "results": version}
    # No text in the data can then end its script element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return string.Template(_own("page.html")).substitute(
        start=START,
        title=html.escape(front.title or "Benchmark report"),
        style=_own("page.css"),
        data=embedded,
        script="\n".join(map(_own, _SCRIPTS if version is None else (*_SCRIPTS, "live.js"))),
        connect="'none'" if version is None else "'self'",
        plotly=_plotly(),
    )


@functools.cache
def _own(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


@functools.cache
def _plotly() -> str:
    """Found without importing the package, which is slow."""
    spec = util.find_spec("plotly")
    assert spec is not None
    return Path(str(spec.origin)).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")
