"""Finds the jobs and other result files below some folders, and reads them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from runner.results import importers
from runner.results.importers.sheet import Unrecognised
from runner.results.report import CONFIG_FILE, JOB_NAME, REPORT_FILE, Report, UnreadableReport, read_report
from runner.status import Status

SUMMARY_FILE = "summary.csv"


@dataclass
class Collection:
    reports: list[Report] = field(default_factory=list)
    # One sentence for each report or file that could not be read.
    problems: list[str] = field(default_factory=list)
    # Quality scores, by the model's name in lower case.
    scores: dict[str, float] = field(default_factory=dict)
    # The files that rows were imported from, and the folders of jobs that have not ended.
    files: list[Path] = field(default_factory=list)
    unfinished: list[Path] = field(default_factory=list)


class Collector:
    """Reads each report once, and again only when it has changed, so that a long sweep does not slow down."""

    def __init__(self, *, imports: bool = False, compact: bool = False) -> None:
        self._imports = imports
        self._compact = compact
        self._read: dict[str, tuple[tuple[int, int, int, str], Report]] = {}

    def collect(self, paths: Iterable[Path]) -> Collection:
        found, roots = Collection(), [path.resolve() for path in paths]
        places = dict.fromkeys(place for root in roots for place in _walk(str(root)))
        common = os.path.commonpath([root if root.is_dir() else root.parent for root in roots] or [Path("/")])
        common_name = Path(common).name
        seen: set[tuple[object, ...]] = set()
        for folder in (place for place, is_job in places if is_job):
            try:
                report = self._report(folder, folder.rpartition("/")[0][len(common) :].strip("/") or common_name)
            except UnreadableReport as error:
                found.problems.append(str(error))
                continue
            if report.status == Status.INCOMPLETE:
                found.unfinished.append(Path(folder))
            # A copy of a folder, such as one that was pulled, holds the same measurements.
            identity = (report.job, report.started_at or folder, report.metrics.get("latency_mean_ms"))
            if identity not in seen:
                seen.add(identity)
                found.reports.append(report)
        if self._imports:
            _import(
                found, [Path(place) for place, is_job in places if not is_job], roots, [place for place, _ in places]
            )
        return found

    def _report(self, folder: str, sweep: str) -> Report:
        file = f"{folder}/{REPORT_FILE}"
        try:
            stat = os.stat(file)  # noqa: PTH116  Over thousands of jobs, Path takes as long as the reading.
        except OSError:
            return _never_reported(Path(folder), sweep)
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size, sweep)
        if folder not in self._read or self._read[folder][0] != stamp:
            self._read[folder] = (stamp, read_report(file, compact=self._compact, folder=sweep))
        return self._read[folder][1]


def job_folders(path: Path) -> Iterator[Path]:
    return (Path(place) for place, is_job in _walk(str(path)) if is_job)


def _walk(path: str) -> Iterator[tuple[str, bool]]:
    """Each job's folder, with True, and each other file. A job's own subfolders hold earlier attempts, and no rows."""
    folder, _, name = path.rpartition("/")
    if os.access(f"{path}/{REPORT_FILE}", os.F_OK) or (JOB_NAME.fullmatch(name) and Path(path, CONFIG_FILE).exists()):
        yield path, True
    elif Path(path).is_file():
        yield (folder or ".", True) if name == REPORT_FILE else (path, False)
    elif os.access(path, os.R_OK):
        with os.scandir(path) as listing:
            entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing)
        for name, is_folder in entries:
            if is_folder and not name.startswith("."):
                yield from _walk(f"{path}/{name}")
            elif re.search(r"\.(csv|json)$", name, re.IGNORECASE):
                yield f"{path}/{name}", False


def _import(found: Collection, files: list[Path], named: list[Path], places: list[str]) -> None:
    """A summary.csv repeats whatever else lies in or below its folder, so it comes last and only if nothing does."""
    passed_over = {str(file) for file in files}
    filled = {place.rpartition("/")[0] for place in places if place not in passed_over}
    known = {_outline(report) for report in found.reports} if files else set()
    summaries = sorted((file for file in files if file.name == SUMMARY_FILE), key=lambda file: -len(file.parts))
    for file in [file for file in files if file.name != SUMMARY_FILE] + summaries:
        repeats = file.name == SUMMARY_FILE and any(Path(folder).is_relative_to(file.parent) for folder in filled)
        try:
            if file.name.lower() == importers.SCORES_FILE:
                found.scores |= importers.read_scores(file)
            elif file in named or (importers.may_hold_results(file.name) and not repeats):
                reports = importers.import_file(file)
                new = [report for report in reports if file.name != SUMMARY_FILE or _outline(report) not in known]
                known.update(map(_outline, new))
                found.reports += new
                if new:
                    found.files.append(file)
                filled.add(str(file.parent))
        except UnreadableReport as error:
            if file in named or not isinstance(error, Unrecognised):
                found.problems.append(str(error))


def _outline(report: Report) -> tuple[object, ...]:
    latency = report.metrics.get("latency_mean_ms")
    return report.job, report.status, latency and f"{latency:.6g}"


def _never_reported(folder: Path, sweep: str) -> Report:
    try:
        config = dict(yaml.safe_load((folder / CONFIG_FILE).read_bytes()))
        return Report(folder.name, config, path=str(folder), folder=sweep)
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise UnreadableReport(f"{folder} has no {REPORT_FILE} and no readable {CONFIG_FILE}.") from error
