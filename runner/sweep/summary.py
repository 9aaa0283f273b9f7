"""Keeps summary.csv and summary.md in step with the job folders."""

import time
from collections.abc import Sequence
from pathlib import Path

from runner.errors import StorageError
from runner.files import locked, write_atomically
from runner.jobs.interrupts import uninterrupted
from runner.results.collect import Collector
from runner.results.table import Table, build_table
from runner.views.markdown import SUMMARY_HEADING, summary_markdown
from runner.views.spreadsheet import CSV_START, summary_csv

CSV_FILE = "summary.csv"
MARKDOWN_FILE = "summary.md"
_QUICK_S = 0.25


class Summary:
    def __init__(self, folder: Path, sources: Sequence[Path] = ()) -> None:
        self.folder = folder
        self.problems: list[str] = []
        self._sources = sources or [folder]
        self._collector = Collector()
        self._next_update = 0.0

    def refuse_foreign_files(self) -> None:
        for name, start in ((CSV_FILE, CSV_START), (MARKDOWN_FILE, SUMMARY_HEADING)):
            path = self.folder / name
            if path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    if file.read(len(start)).replace(";", ",") != start:
                        raise StorageError(f"{path} was not written by runner. Move it, or choose another folder.")

    def read(self) -> Table:
        found = self._collector.collect(self._sources)
        self.problems = found.problems
        return build_table(found.reports.values())

    def update(self) -> None:
        """After each job. Where thousands of rows make this slow, it takes a twentieth of the time at most."""
        if (start := time.monotonic()) >= self._next_update:
            self.write(markdown=False)
            took = time.monotonic() - start
            self._next_update = start + 20 * took if took > _QUICK_S and len(self._collector) > 1000 else 0.0

    def write(self, *, markdown: bool = True) -> Table:
        # Read under the lock, so that the last of two sweeps to write has seen the other's jobs.
        with locked(self.folder / ".summary.lock"), uninterrupted():
            table = self.read()
            write_atomically(self.folder / CSV_FILE, summary_csv(table))
            if markdown:
                write_atomically(self.folder / MARKDOWN_FILE, summary_markdown(table))
        return table
