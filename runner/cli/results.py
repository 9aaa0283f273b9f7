"""`aggregate`, `recommend` and `compare`: from results to a decision."""

import argparse
import contextlib
import gc
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from runner.cli.flag_types import percentage, share
from runner.cli.gate import STRICT_HELP, say_verdict
from runner.cli.limits import add_limits, limits_of
from runner.cli.parser import Parser
from runner.codec import encode
from runner.errors import StorageError, UsageError
from runner.models.data.text import read_text
from runner.results.collect import Collection
from runner.results.table import Table
from runner.results.verdicts import compare as comparing
from runner.results.verdicts import recommend as recommending
from runner.results.verdicts.figures import Figure
from runner.results.verdicts.gate import GateResult, Thresholds
from runner.results.verdicts.matching import without
from runner.runs.gather import gather, read_scores
from runner.runs.outcome import exit_code, show_results
from runner.runs.sweep.output import make_output_dir
from runner.runs.sweep.summary import CSV_FILE, Summary
from runner.views.advice import recommendation_section
from runner.views.comparison import comparison_json, comparison_sections
from runner.views.console import make_console, warn
from runner.views.gate_words import gate_markdown
from runner.views.markdown import sections_markdown
from runner.views.page import Front
from runner.views.sections import Section
from runner.views.terminal import show_answers, show_section
from runner.views.text import counted
from runner.views.verdict_json import verdict_json

_MOST_TEXT_BYTES = 2**20


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Thousands of reports make millions of objects and no garbage, which the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_collecting()
def aggregate(arguments: Sequence[str]) -> int:
    parser = Parser("aggregate", "Gather results into summary.csv, summary.md, summary.xlsx and report.html.")
    add_sources(parser)
    parser.add_argument("--out", metavar="DIR", help="where to write; one folder is its own default")
    parser.add_argument("--no-workbook", action="store_true", help="leave summary.xlsx out, which is the slowest")
    add_page_options(parser)
    given = parser.parse_intermixed_args(arguments)
    front = front_of(given)
    table, found = _gather(given.paths, given.scores)
    only = given.paths[0] if len(given.paths) == 1 and given.paths[0].is_dir() else None
    if only and (only / CSV_FILE).resolve() in found.files:
        only = None
    try:
        summary = Summary(make_output_dir(given.out or (only and str(only))))
        summary.front, summary.with_workbook = front, not given.no_workbook
        summary.refuse_foreign_files()
        if (summary.folder / CSV_FILE).resolve() in found.files:
            raise StorageError(f"{summary.folder / CSV_FILE} is among the files to read, so it cannot be written.")
    except StorageError as error:
        raise UsageError(f"{error} --out names the folder.") from error
    summary.write(table)
    show_results(console := make_console(), summary, table)
    show_answers(console, table)
    # What failed in somebody else's file is no failure of this command.
    statuses = [row.status for row in table.rows if not row.source]
    return exit_code(statuses) if statuses else 0


def recommend(arguments: Sequence[str]) -> int:
    parser = Parser("recommend", "For each model and workload, the fastest row within the limits.")
    add_sources(parser)
    add_limits(parser)
    _add_formats(parser)
    given = parser.parse_intermixed_args(arguments)
    table, read = _gather(given.paths)
    for flag, limit in (("--max-ttft-ms", given.max_ttft_ms), ("--max-tpot-ms", given.max_tpot_ms)):
        if limit and not (table.has("ttft_p50_ms") or any(row.generates for row in table.rows)):
            raise UsageError(f"{flag}: no row has a time to the first token. Measure with scenario=generation.")
    limits = limits_of(given)
    if given.minimise and all(report.settings.get("hardware.price_per_hour") is None for report in table.reports):
        raise UsageError("--minimise cost: no row has a price. Measure with hardware.price_per_hour=PRICE.")
    if not (found := recommending.recommend(table, limits)):
        raise UsageError("--rate and --minimise size a service, and these rows only train. Use scenario=load.")
    sections = [recommendation_section(verdict, table.ranking) for verdict in found]
    if read.problems:
        lost = f"{counted(len(read.problems), 'file')} could not be read, and may hold a better row."
        sections.insert(0, Section("Missing results", [], [], notes=[lost]))
    _show(given, sections)
    if given.json:
        print(encode({"choices": list(map(verdict_json, found)), "unreadable": read.problems}))
    return int(any(verdict.choice is None for verdict in found))


def compare(arguments: Sequence[str]) -> int:
    parser = Parser("compare", "What changed between two runs of the same jobs. With any limit, it is a gate.")
    parser.add_argument("old", type=Path, metavar="OLD")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument(
        "--fail-over", type=percentage, metavar="5%", help="exit with 1 if a job is this much slower, or newly fails"
    )
    for figure in Figure:
        kind, example, verb = (share, "0.01", "drop") if figure.is_share else (percentage, "20%", "rise")
        words = f"exit with 1 if a job's {figure} {verb}s by more"
        parser.add_argument(f"--max-{figure}-{verb}", dest=figure, type=kind, metavar=example, help=words)
    parser.add_argument("--strict", action="store_true", help=STRICT_HELP)
    parser.add_argument("--min-agreement", help=argparse.SUPPRESS)
    _add_formats(parser)
    given = parser.parse_args(arguments)
    if given.min_agreement is not None:
        raise UsageError(
            "--min-agreement needs both models' answers, and stored results hold none. Run the new model with "
            "baseline=self baseline_model=OLD_MODEL or baseline_python=OLD_ENVIRONMENT, or use --max-agreement-drop."
        )
    figures = {figure: limit for figure in Figure if (limit := getattr(given, figure)) is not None}
    thresholds = Thresholds(given.fail_over, figures)
    if given.strict and not thresholds:
        raise UsageError("--strict needs a limit to judge by. Add one, such as --fail-over 5%.")
    found = comparing.compare(*_sides(given.old, given.new), thresholds)
    if not found.changes and not thresholds:
        raise UsageError(
            f"{given.old} and {given.new} have no job in common. Jobs match by model, backend, scenario, hardware and "
            "their options; run the same command for both."
        )
    gate = found.gate
    _show(given, comparison_sections(found), gate)
    if given.json:
        print(encode(comparison_json(found)))
    return gate.exit_code(strict=given.strict) if gate else 0


def _sides(old: Path, new: Path) -> tuple[comparing.Side, comparing.Side]:
    """Where one folder lies inside the other, its results are not the other's too."""
    (before, unread_before), (after, unread_after) = (
        (table.rows, read.problems) for table, read in (_gather([old]), _gather([new]))
    )
    if new.resolve() in old.resolve().parents:
        after, unread_after = without(after, before), [file for file in unread_after if file not in unread_before]
    elif old.resolve() in new.resolve().parents:
        before, unread_before = without(before, after), [file for file in unread_before if file not in unread_after]
    return comparing.Side(before, unread_before), comparing.Side(after, unread_after)


def _add_formats(parser: Parser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print Markdown")
    parser.add_argument("--json", action="store_true", help="print one JSON object, and all else on standard error")


def add_sources(parser: Parser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="sweep folders, CSV files, benchmark.json")


def add_page_options(parser: Parser) -> None:
    parser.add_argument("--scores", type=Path, metavar="CSV", help="quality scores, with the columns model,average")
    parser.add_argument("--title", help="of the report page")
    parser.add_argument("--intro", metavar="TEXT|FILE", help="plain paragraphs beneath the title")
    parser.add_argument("--citation", metavar="TEXT|FILE", help="shown with a button that copies it")


def front_of(given: argparse.Namespace) -> Front:
    return Front(given.title, _text_or_file(given.intro), _text_or_file(given.citation))


def _text_or_file(given: str | None) -> str | None:
    # Unlike Path.is_file, this never raises on a text that cannot be a path.
    if given and os.path.isfile(given):  # noqa: PTH113
        return read_text(Path(given), _MOST_TEXT_BYTES, "Shorten it.")
    return given


def _gather(paths: Sequence[Path], scores: Path | None = None) -> tuple[Table, Collection]:
    table, found = gather(paths, read_scores(scores), _ask_slurm)
    warn(found.problems)
    return table, found


def _ask_slurm(jobs: list[Path]) -> None:
    # Late, since it brings in all that runs a job.
    from runner.cli.status import track_if_possible
    from runner.job.folder import JobFolder

    track_if_possible(list(map(JobFolder, jobs)))


def _show(given: argparse.Namespace, sections: Iterable[Section], gate: GateResult | None = None) -> None:
    """A verdict comes first in Markdown, which is read from the top, and last in a terminal."""
    stream = sys.stderr if given.json else sys.stdout
    if given.markdown:
        stream.write(gate_markdown(gate, sections) if gate else sections_markdown(sections))
        return
    console = make_console(stream)
    for section in sections:
        show_section(console, section)
    if gate:
        say_verdict(console, gate)
