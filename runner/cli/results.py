"""`aggregate`, `recommend` and `compare`: from results to a decision."""

import argparse
import contextlib
import gc
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from runner.api.gather import gather, read_scores
from runner.api.outcome import exit_code, show_results, warn
from runner.cli.parser import Parser
from runner.data.text import read_text
from runner.decisions import compare as comparing
from runner.decisions import recommend as recommending
from runner.errors import StorageError, UsageError
from runner.results.collect import Collection
from runner.results.table import Table
from runner.sweep.output import make_output_dir
from runner.sweep.summary import CSV_FILE, Summary
from runner.views.decisions import comparison_sections, recommendation_section
from runner.views.markdown import sections_markdown
from runner.views.page import Front
from runner.views.sections import Section
from runner.views.terminal import make_console, show_section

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
    own = given.paths[0] if len(given.paths) == 1 and given.paths[0].is_dir() else None
    if own and (own / CSV_FILE).resolve() in found.files:
        own = None
    try:
        summary = Summary(make_output_dir(given.out or (own and str(own))))
        summary.front, summary.with_workbook = front, not given.no_workbook
        summary.refuse_foreign_files()
        if (summary.folder / CSV_FILE).resolve() in found.files:
            raise StorageError(f"{summary.folder / CSV_FILE} is among the files to read, so it cannot be written.")
    except StorageError as error:
        raise UsageError(f"{error} --out names the folder.") from error
    summary.write(table)
    show_results(make_console(), summary, table)
    # What failed in somebody else's file is no failure of this command.
    own_statuses = [row["status"] for row in table.rows if not row["source"]]
    return exit_code(own_statuses) if own_statuses else 0


def recommend(arguments: Sequence[str]) -> int:
    parser = Parser("recommend", "For each model, the row with the highest throughput within the limits.")
    add_sources(parser)
    parser.add_argument("--max-p95-ms", type=_positive, metavar="X", help="of a whole call")
    parser.add_argument("--max-ttft-ms", type=_positive, metavar="X", help="the median time to the first token")
    parser.add_argument("--max-memory-mib", type=_positive, metavar="X", help="of the whole process, or on the GPU")
    parser.add_argument("--min-agreement", type=_share, metavar="X", help="with the reference, such as 0.99 or 99%%")
    parser.add_argument("--markdown", action="store_true")
    given = parser.parse_intermixed_args(arguments)
    if (given.min_agreement or 0) > 1:
        raise UsageError(f"--min-agreement {given.min_agreement:g} is above 1. Give a share such as 0.99, or 99%.")
    table, _ = _gather(given.paths)
    if given.max_ttft_ms and not table.has("ttft_p50_ms"):
        raise UsageError("--max-ttft-ms: no row has a time to the first token. Measure with scenario=generation.")
    limits = recommending.Limits(given.max_p95_ms, given.max_ttft_ms, given.max_memory_mib, given.min_agreement)
    found = recommending.recommend(table, limits)
    _show([recommendation_section(item, limits) for item in found], markdown=given.markdown)
    return int(any(item.best is None or item.misses for item in found))


def compare(arguments: Sequence[str]) -> int:
    parser = Parser("compare", "What changed between two runs of the same jobs.")
    parser.add_argument("old", type=Path, metavar="OLD")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument(
        "--fail-over", type=_percentage, metavar="5%", help="exit with 1 if a job is this much slower, or newly fails"
    )
    parser.add_argument("--markdown", action="store_true")
    given = parser.parse_args(arguments)
    (old, _), (new, unread) = _gather([given.old]), _gather([given.new])
    found = comparing.compare(old, new)
    if not found.changes:
        raise UsageError(
            f"{given.old} and {given.new} have no job in common. Jobs match by model, backend, scenario, hardware and "
            "their options; run the same command for both."
        )
    _show(comparison_sections(found, new, given.fail_over), markdown=given.markdown)
    if given.fail_over is None:
        return 0
    # A report that cannot be read may be the one that regressed.
    return int(bool(unread.problems) or any(change.is_regression(given.fail_over) for change in found.changes))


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
    from runner.cli.folders import track_if_possible
    from runner.jobs.folder import JobFolder

    track_if_possible(list(map(JobFolder, jobs)))


def _show(sections: Iterable[Section], *, markdown: bool) -> None:
    if markdown:
        sys.stdout.write(sections_markdown(sections))
        return
    console = make_console()
    for section in sections:
        show_section(console, section)


def _positive(text: str) -> float:
    try:
        if 0 < (value := float(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} is no number above 0")


def _share(text: str) -> float:
    if text.rstrip("% ") in ("0", "0.0"):
        return 0.0
    return _positive(text.rstrip("% ")) / (100 if text.endswith("%") else 1)


def _percentage(text: str) -> float:
    if not text.endswith("%"):
        raise argparse.ArgumentTypeError(f"{text} lacks its sign; write a percentage such as 5%")
    return _share(text)
