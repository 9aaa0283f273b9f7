"""Finds the jobs below some folders and reads their reports."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from runner.results.report import CONFIG_FILE, REPORT_FILE, Report, UnreadableReport, read_report

# <readable-name>-<hash>, and -2, -3 for a job that was measured again.
JOB_NAME = re.compile(r"(?P<base>.+-[0-9a-f]{10})(?:-(?P<run>[0-9]+))?")


@dataclass
class Collection:
    reports: dict[Path, Report] = field(default_factory=dict)
    # One sentence for each report that could not be read.
    problems: list[str] = field(default_factory=list)


class Collector:
    """Reads each report once, and again only when it has changed, so that a long sweep does not slow down."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[tuple[int, int, int], Report]] = {}

    def __len__(self) -> int:
        return len(self._read)

    def collect(self, paths: Iterable[Path]) -> Collection:
        found = Collection()
        for folder in dict.fromkeys(folder for path in paths for folder in job_folders(path.resolve())):
            try:
                found.reports[folder] = self._report(folder)
            except UnreadableReport as error:
                found.problems.append(str(error))
        return found

    def _report(self, folder: Path) -> Report:
        try:
            stat = (folder / REPORT_FILE).stat()
        except OSError:
            return _never_reported(folder)
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if folder not in self._read or self._read[folder][0] != stamp:
            self._read[folder] = (stamp, read_report(folder / REPORT_FILE))
        return self._read[folder][1]


def job_folders(path: Path) -> Iterator[Path]:
    """A job's own subfolders hold its earlier attempts, which are no rows."""
    if path.is_file():
        if path.name == REPORT_FILE:
            yield path.parent
    elif (path / REPORT_FILE).exists() or (JOB_NAME.fullmatch(path.name) and (path / CONFIG_FILE).exists()):
        yield path
    elif os.access(path, os.R_OK):
        with os.scandir(path) as entries:
            below = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        for name in sorted(name for name in below if not name.startswith(".")):
            yield from job_folders(path / name)


def _never_reported(folder: Path) -> Report:
    try:
        return Report(folder.name, dict(yaml.safe_load((folder / CONFIG_FILE).read_bytes())))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise UnreadableReport(f"{folder} has no {REPORT_FILE} and no readable {CONFIG_FILE}.") from error
