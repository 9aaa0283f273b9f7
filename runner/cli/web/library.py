"""The results that the app shows. They are read again as they change, but never while a job is timed."""

import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from runner.cli.web.settings import Settings
from runner.errors import HubError, StorageError
from runner.files import digest
from runner.results.collect import Collection, Collector
from runner.results.report import Report
from runner.results.row import make_row
from runner.results.table import build_table
from runner.runs.sharing.anonymous import anonymous_report
from runner.runs.sharing.pull import pull
from runner.status import Status
from runner.views import page

_FRESH_S = 3.0


class Library:
    def __init__(self, settings: Settings, is_timing: Callable[[], bool]) -> None:
        self._settings = settings
        self._is_timing = is_timing
        self._collector = Collector(imports=True)
        self._found = Collection()
        self._lock = threading.RLock()
        self._stale_at = 0.0
        self._version = ""
        self._sweeps: dict[Path, str] = {}
        # The version that it shows, and its HTML.
        self._page: tuple[str, str] | None = None
        self._closed = threading.Event()

    def version(self) -> str:
        """Changes when the results do."""
        with self._lock:
            start = time.monotonic()
            if start >= self._stale_at and not self._is_timing():
                self._found = self._collector.collect([path for path in self._settings.paths if path.exists()])
                self._version = digest([_state(report) for report in self._found.reports])[:16]
                self._sweeps = _sweeps(self._found.reports)
                # With thousands of jobs, looking takes a tenth of the time at most.
                self._stale_at = start + max(_FRESH_S, 10 * (time.monotonic() - start))
            return self._version

    def sweeps(self) -> dict[Path, str]:
        """The folders that hold jobs, each with the time when its first job began."""
        self.version()
        return self._sweeps

    def page(self) -> str:
        with self._lock:
            version = self.version()
            if self._page is None or (self._page[0] != version and not self._is_timing()):
                self._page = version, self._render(self._found.reports, version)
            return self._page[1]

    def page_of(self, sweep: Path) -> str:
        return self._render(Collector().collect([sweep]).reports, None)

    def start(self) -> None:
        if self._settings.repo:
            threading.Thread(target=self._keep_pulling, args=(self._settings.repo,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _render(self, reports: list[Report], version: str | None) -> str:
        ended = [report for report in reports if report.status != Status.INCOMPLETE]
        shown = list(map(anonymous_report, ended)) if self._settings.read_only else ended
        scores = self._found.scores | self._settings.scores
        if self._settings.read_only:  # A score is found by its model's name, which may be a path.
            names = {
                str(make_row(old).model).casefold(): str(make_row(new).model).casefold()
                for old, new in zip(ended, shown, strict=True)
            }
            scores = {names[name]: score for name, score in scores.items() if name in names}
        return page.render(build_table(shown, scores), self._settings.front, version)

    def _keep_pulling(self, repo: str) -> None:
        wait: float | None = 0
        while wait is not None and not self._closed.wait(wait):
            if self._is_timing():
                wait = 1
                continue
            try:
                pull(repo, self._settings.paths[0] / repo.replace("/", "--"))
            except (HubError, StorageError) as error:
                print(f"Warning: the results of the last pull stay. {error}", file=sys.stderr, flush=True)
            wait = self._settings.refresh_s


def _state(report: Report) -> list[object]:
    return [report.job, report.status, report.finished_at, report.metrics if report.imported else report.path]


def _sweeps(reports: list[Report]) -> dict[Path, str]:
    began: dict[str, list[str]] = {}
    for report in reports:
        if report.path:
            began.setdefault(report.path.rpartition("/")[0], []).extend(filter(None, [report.started_at]))
    return {Path(folder): min(times, default="") for folder, times in began.items()}
