"""What a sweep or a race shows while it runs. It has no thread: it draws only when it is called, between rounds."""

import math
import statistics
import time
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from runner.results.report import Report
from runner.results.row import make_row
from runner.views import text
from runner.views.console import say
from runner.views.terminal import STYLES

_REDRAW_S = 1.0
_JOBS_TO_FORECAST = 3
STAGES = {
    "config": "starting the runtime",
    "download": "downloading",
    "load": "loading",
    "reference": "computing the reference",
    "export": "exporting",
    "compile": "compiling",
    "profile": "profiling",
    "baseline": "loading the baseline",
    "run": "timing",
    "check": "checking answers",
    "ship": "writing and trying",
}


class ProgressView:
    """A progress bar, and one line for each job."""

    def __init__(self, console: Console, total: int, *, verbose: bool = False, bar: bool = True) -> None:
        self._console = console
        self._total = total
        self._ended = 0
        self._verbose = verbose
        self._label = ""
        self._doing = ""
        self._log: Path | None = None
        self._log_shown = 0
        self._drawn = 0.0
        self._start = time.monotonic()
        self._begun: float | None = None
        # Of the jobs that were measured. Those that are done before, or refused, take no time.
        self._job_seconds: list[float] = []
        self._is_live = bar and console.is_interactive
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def begin(self, label: str, log: Path | None = None) -> None:
        self._label, self._log, self._log_shown = label, log, 0
        self._begun = time.monotonic()

    def stage(self, name: str) -> None:
        self._doing = text.plain(f"{STAGES.get(name, name)}: {self._label}")
        self._redraw()

    def tick(self) -> None:
        if time.monotonic() - self._drawn >= _REDRAW_S:
            self._redraw()

    def end(self, label: str, report: Report, note: str = "") -> None:
        self._show_log()
        if "latency_p50_ms" in report.metrics and self._begun is not None:
            self._job_seconds.append(time.monotonic() - self._begun)
        self._log, self._begun = None, None
        self._ended += 1
        self._show_job(label, report, note)
        self._redraw()

    def expect(self, more: int) -> None:
        self._total += more

    def say(self, message: str) -> None:
        say(self._console, message)

    def _show_job(self, label: str, report: Report, note: str) -> None:
        line = Text(f"[{self._ended}/{self._total}] {label}: ")
        line.append(report.status, STYLES.get(report.status, "red"))
        self._console.print(line.append(f" {_outcome(report)}{note}"), soft_wrap=True)

    def _redraw(self) -> None:
        self._show_log()
        if self._is_live:
            self._live.update(self._display(), refresh=True)
        self._drawn = time.monotonic()

    def _display(self) -> RenderableType:
        words = [f"{self._ended}/{self._total}", self._elapsed()]
        if len(self._job_seconds) >= _JOBS_TO_FORECAST:
            words.append(
                f"~{math.ceil(statistics.fmean(self._job_seconds) * (self._total - self._ended) / 60)} min left"
            )
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(width=20)
        line.add_column(ratio=1)
        line.add_row(ProgressBar(self._total, self._ended, width=20), _unbroken(" ".join([*words, self._doing])))
        return line

    def _elapsed(self) -> str:
        return str(timedelta(seconds=int(time.monotonic() - self._start)))

    def _show_log(self) -> None:
        if self._verbose and self._log and self._log.exists():
            with self._log.open("rb") as file:
                file.seek(self._log_shown)
                chatter = file.read()
            self._log_shown += len(chatter)
            if chatter:
                self._console.print(Text.from_ansi(chatter.decode(errors="replace").rstrip("\n")), soft_wrap=True)


class RaceProgress(ProgressView):
    """On a terminal, the leader and the time left. Elsewhere, one line for each change of leader."""

    def __init__(self, console: Console, deadline: float = math.inf, *, verbose: bool = False) -> None:
        """`deadline` is a reading of time.monotonic."""
        super().__init__(console, 0, verbose=verbose)
        self._deadline = deadline
        self._leader: str | None = None
        self._jobs_after_the_race = 0
        self._jobs_left = 0
        # The seconds that a job has taken on average, with its share of the rounds and checks; and as of when.
        self._pace, self._paced_at = 0.0, self._start

    def begin_race(self, jobs_after_it: int) -> None:
        self._leader, self._jobs_after_the_race = None, jobs_after_it

    def foresee(self, untried: int) -> None:
        """About how many more candidates the race will try."""
        self._jobs_left = untried + self._jobs_after_the_race

    def lead(self, name: str | None) -> None:
        """None where no candidate fits."""
        if name != self._leader:
            self._leader = name
            if not self._is_live:
                self._console.print(f"[{self._elapsed()}] {self._standing()}", soft_wrap=True)
            self._redraw()

    def end(self, label: str, report: Report, note: str = "") -> None:
        self._jobs_left = max(self._jobs_left - 1, 1)
        super().end(label, report, note)
        if self._job_seconds:
            self._paced_at = time.monotonic()
            self._pace = (self._paced_at - self._start) / len(self._job_seconds)

    def say(self, message: str) -> None:
        if self._verbose:
            super().say(message)

    def _show_job(self, label: str, report: Report, note: str) -> None:
        if self._verbose:
            super()._show_job(label, report, note)

    def _display(self) -> RenderableType:
        status = f"{self._elapsed()}, {self._time_left()}; {self._doing}"
        return Group(_unbroken(self._standing(), "bold"), _unbroken(status))

    def _standing(self) -> str:
        return f"Leading: {self._leader or 'none so far'}"

    def _time_left(self) -> str:
        now = time.monotonic()
        # The job that is running counts down, but those behind it have not begun.
        expected = self._pace * self._jobs_left - min(now - self._paced_at, self._pace)
        if self._pace and now + expected < self._deadline:
            return f"about {_minutes(expected)} left"
        return f"at most {_minutes(self._deadline - now)} left" if self._deadline < math.inf else "time left unknown"


def _minutes(seconds: float) -> str:
    return f"{max(math.ceil(seconds / 60), 1)} min"


def _unbroken(words: str, style: str = "") -> Text:
    return Text(words, style, no_wrap=True, overflow="ellipsis")


def _outcome(report: Report) -> str:
    if "latency_p50_ms" not in report.metrics:
        return f"at {report.stage}"
    row = make_row(report)
    if capacity := text.capacity(row):
        outcome = f"{capacity} requests/s"
    elif not report.load:
        outcome = f"{text.number(report.metrics['latency_p50_ms'])} ms"
    elif report.load["overloaded"]:
        outcome = "overloaded"
    else:
        outcome = f"p95 {text.metric(row, 'response_p95_ms') or 'unknown'} ms"
    if report.disturbed:
        return f"{outcome}, disturbed"
    return f"{outcome}, {text.speedup(row)}" if row.speedup else outcome
