"""summary.md and each job's report.md."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from runner.results.columns import SETTINGS
from runner.results.report import Report, flatten
from runner.results.row import Row, make_row
from runner.results.sections import SavedSection
from runner.results.table import Table
from runner.views import text
from runner.views.answers import answers
from runner.views.overview import overview
from runner.views.sections import PROFILE_HEADINGS, Section, profile_lines, sections

SUMMARY_HEADING = "# Benchmark summary"
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|#(?=[0-9])")


def summary_markdown(table: Table) -> str:
    view = overview(table)
    lines = [[str(number), *cells] for number, cells in enumerate(view.cells, 1)]
    notes = [*view.findings, *view.failures, *view.warnings, *view.legend]
    main = _table(["#", *view.settings, *view.figures], lines)
    more = sections_markdown(sections(table)).strip()
    return _join(SUMMARY_HEADING, *_answers(table), _escape(view.title), main, _list(notes), more)


def _answers(table: Table) -> Iterator[str]:
    found = answers(table)
    for answer in found:
        subject = f"{_escape(answer.subject)}. " if len(found) > 1 else ""
        more = " ".join(filter(None, (answer.details, *answer.caveats, *answer.warnings)))
        yield f"{subject}**{_escape(answer.sentence)}** {_escape(more)}".rstrip()


def sections_markdown(parts: Iterable[Section]) -> str:
    blocks = ((f"## {_escape(part.title)}", _table(part.headings, part.lines), _list(part.notes)) for part in parts)
    return _join(*(block for part in blocks for block in part))


def verdict_markdown(head: str, reasons: str, parts: Iterable[Section]) -> str:
    """For a pull request, where a zero-width space keeps @name and #12 from notifying anybody."""
    markdown = _join(f"**{head}** {_escape(reasons)}", sections_markdown(parts).strip())
    return _MENTION.sub(r"\g<0>&#8203;", markdown)


def job_markdown(report: Report) -> str:
    row = make_row(report)
    outcome = f"**{report.status}**" + (_escape(f" at {report.stage}: {report.error}") if report.error else "")
    if report.disturbed:
        outcome += ", but disturbed by other processes: its timings are not the model's."
    baseline = {key: value for key, value in report.baseline.items() if key != "versions"}
    return _join(
        f"# {_escape(row.model)} on {_escape(row.backend)}",
        outcome,
        _list(map(str, report.warnings)),
        _table(["Metric", "Value"], text.all_figures(row)),
        _changed_examples(row),
        f"To run it again:\n\n    {text.command(report)}" if text.command(report) else "",
        _section("Settings", {key: row.get(key) for key in (*SETTINGS, "weights", "adapter")}),
        _section("What really ran", {**report.ran, "exporter": report.export.get("exporter")}),
        *(_section(f"Rank {number}", rank) for number, rank in enumerate(report.ranks)),
        _section("Examples", report.model.get("examples", {})),
        _section("Nodes by operator", report.export.get("operators", {})),
        _section("Nodes as first exported", report.export.get("exported_operators", {})),
        _profile(report),
        _saved(report.saved),
        _section("Baseline", baseline),
        _section("Machine", report.machine),
        _section("Versions", report.versions),
    )


def _changed_examples(row: Row) -> str:
    lines = [
        [example.get(key, "") for key in ("place", "example", "reference", "answer")]
        for example in row.report.model.get("changed_examples", ())
    ]
    if not lines and (not row.examples or row["agreement"] is None):
        return ""
    table = _table(["Where", "Example", "The reference's answer", "This job's answer"], lines)
    return f"## The examples that changed most\n\n{table or 'No answer changed.'}"


def _profile(report: Report) -> str:
    if not report.profile:
        return ""
    opens = "chrome://tracing or Perfetto" if report.profile["kind"] == "ops" else "pstats or snakeviz"
    return (
        f"## Profile of {report.profile['of']}\n\n{_table(PROFILE_HEADINGS, profile_lines(report))}\n\n"
        f"All of it is in `{report.profile['file']}`, for {opens}."
    )


def _saved(saved: SavedSection) -> str:
    if not saved:
        return ""
    if not saved["folder"]:
        return "## Saved model\n\nThis backend converted nothing, so there is nothing to save: load the model itself."
    code = f" From this folder:\n\n```python\n{saved['code']}\n```" if saved["code"] else ""
    return f"## Saved model\n\nIt is in `{saved['folder']}/`.{code}"


def _section(title: str, facts: Mapping[str, Any]) -> str:
    lines = [
        [key, text.number(value) if isinstance(value, float) else text.plain(value)]
        for key, value in flatten(facts).items()
        if value is not None
    ]
    return f"## {title}\n\n{_table(['Key', 'Value'], lines)}" if lines else ""


def _table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(_escape, line))} |" for line in (headings, *lines))
    return "\n".join([head, "|" + "---|" * len(headings), *body]) if lines else ""


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(item)}" for item in items)


def _join(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


@functools.lru_cache(4096)
def _escape(value: Any) -> str:
    """Users' text stays text. An underscore inside a word is no markup."""
    escaped = _MARKUP.sub(lambda found: f"\\{found[0]}", text.plain(value))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
