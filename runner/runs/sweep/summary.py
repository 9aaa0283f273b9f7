"""Keeps summary.csv and the other views of a folder in step with its results."""

import contextlib
import time
import zipfile
from pathlib import Path

from runner.errors import StorageError
from runner.files import locked, write_atomically
from runner.machine.processes.interrupts import uninterrupted
from runner.results.collect import SUMMARY_FILE, Collection, Collector
from runner.results.table import Table, build_table
from runner.views import page, workbook
from runner.views.markdown import SUMMARY_HEADING, summary_markdown
from runner.views.spreadsheet import CSV_START, summary_csv

CSV_FILE = SUMMARY_FILE
MARKDOWN_FILE = "summary.md"
WORKBOOK_FILE = "summary.xlsx"
PAGE_FILE = "report.html"
_STARTS = {CSV_FILE: CSV_START, MARKDOWN_FILE: SUMMARY_HEADING, PAGE_FILE: page.START}
_QUICK_S = 0.25


class Summary:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.found = Collection()
        self._given = page.given_to(folder / PAGE_FILE)
        # What is left at None stays as the page has it.
        self.front = page.Front()
        self.with_workbook = True
        # A sweep holds its reports while the models need the memory.
        self._collector = Collector(compact=True)
        self._next_update = 0.0

    def refuse_foreign_files(self) -> None:
        for name in (*_STARTS, *([WORKBOOK_FILE] if self.with_workbook else [])):
            path = self.folder / name
            if path.exists() and not _is_ours(path):
                raise StorageError(f"{path} was not written by runner. Move it, or choose another folder.")

    def read(self) -> Table:
        self.found = self._collector.collect([self.folder])
        return build_table(self.found.reports, self._given.scores)

    def update(self) -> None:
        """After each job. Where thousands of rows make this slow, it takes a twentieth of the time at most."""
        if (start := time.monotonic()) >= self._next_update:
            self.write(csv_only=True)
            took = time.monotonic() - start
            self._next_update = start + 20 * took if took > _QUICK_S and len(self.found.reports) > 1000 else 0.0

    def write(self, table: Table | None = None, *, csv_only: bool = False) -> Table:
        # Read under the lock, so that the last of two sweeps to write has seen the other's jobs.
        with locked(self.folder / ".summary.lock"), uninterrupted():
            table = table or self.read()
            write_atomically(self.folder / CSV_FILE, summary_csv(table))
            if not csv_only:
                # One may have appeared while the sweep ran.
                self.refuse_foreign_files()
                write_atomically(self.folder / MARKDOWN_FILE, summary_markdown(table))
                write_atomically(self.folder / PAGE_FILE, page.render(table, self.front.over(self._given.front)))
                if self.with_workbook:
                    write_atomically(self.folder / WORKBOOK_FILE, workbook.summary_workbook(table))
        return table


def _is_ours(path: Path) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile, KeyError):
        if path.name == WORKBOOK_FILE:
            with zipfile.ZipFile(path) as archive:
                return workbook.MARK.encode() in archive.read("docProps/core.xml")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(len(_STARTS[path.name])).replace(";", ",") == _STARTS[path.name]
    return False
