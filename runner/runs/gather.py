"""From the paths that a user names to one table."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from runner.errors import UsageError
from runner.results import importers
from runner.results.collect import Collection, Collector
from runner.results.report import UnreadableReport
from runner.results.table import Table, build_table


def gather(
    paths: Sequence[Path], scores: Mapping[str, float], settle: Callable[[list[Path]], object] | None = None
) -> tuple[Table, Collection]:
    """`settle` may bring the reports of unfinished jobs up to date."""
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Name a sweep's output_dir, or a file of results.")
    collector = Collector(imports=True)
    found = collector.collect(paths)
    if found.unfinished and settle:
        settle(found.unfinished)
        found = collector.collect(paths)
    if not found.reports:
        nothing = f"{', '.join(map(str, paths))} holds no job. Name a sweep's output_dir, or a file of results."
        raise UsageError(" ".join(found.problems[:3]) or nothing)
    return build_table(found.reports, {**found.scores, **scores}), found


def read_scores(path: Path | None) -> dict[str, float]:
    try:
        return {} if path is None else importers.read_scores(path)
    except UnreadableReport as error:
        raise UsageError(f"--scores: {error}") from error
