"""report.html: one page that works from disk, and asks the network for nothing."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources, util
from pathlib import Path

from runner.codec import JsonObject
from runner.results.table import Table
from runner.views.answers import answers
from runner.views.page.answer import TEMPLATES, answers_html
from runner.views.page.data import page_data

# A page that starts otherwise is never replaced.
START = "<!doctype html>\n<!-- Written by runner -->"
_SCRIPTS = ("core.js", "table.js", "filters.js", "leaderboard.js", "charts.js", "plots.js", "details.js", "start.js")
_FRONT, _SCORES = ',"front":', ',"scores":'


@dataclass
class Front:
    title: str | None = None
    introduction: str | None = None
    citation: str | None = None

    def over(self, earlier: "Front") -> "Front":
        """What this one leaves at None stays as it was. An empty text removes it."""
        return dataclasses.replace(earlier, **{name: text for name, text in vars(self).items() if text is not None})


@dataclass(frozen=True)
class Given:
    """What the user gave a page, and no job holds."""

    front: Front = field(default_factory=Front)
    scores: Mapping[str, float] = field(default_factory=dict)


def render(table: Table, front: Front, version: str | None = None) -> str:
    """Given the `version` of the results, the page asks its server for that, and loads anew when it changes."""
    data = page_data(table) | {"scores": table.scores, "front": dataclasses.asdict(front), "results": version}
    # No text in the data can then end its script element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return TEMPLATES.get_template("page.html").render(
        start=START,
        title=front.title or "Benchmark report",
        style=_resource("page.css"),
        answers=answers_html(answers(table)),
        data=embedded,
        script="\n".join(map(_resource, _SCRIPTS if version is None else (*_SCRIPTS, "live.js"))),
        connect="'none'" if version is None else "'self'",
        plotly=_plotly(),
    )


def given_to(page: Path) -> Given:
    """So that writing it again keeps its title and scores. Empty where there is no such page."""
    try:
        data = page.read_text("utf-8").partition('type="application/json">')[2].partition("</script>")[0]
        scores = {str(name): float(score) for name, score in _value_after(_SCORES, data).items()}
        return Given(Front(**_value_after(_FRONT, data)), scores)
    except (OSError, ValueError, TypeError, AttributeError):
        return Given()


def _value_after(key: str, data: str) -> JsonObject:
    """Without parsing the rows before it, which may be thousands."""
    return json.JSONDecoder().raw_decode(data, data.rindex(key) + len(key))[0] if key in data else {}


@functools.cache
def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


@functools.cache
def _plotly() -> str:
    """Found without importing the package, which is slow."""
    spec = util.find_spec("plotly")
    assert spec is not None
    return Path(str(spec.origin)).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")
