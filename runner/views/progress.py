"""A progress bar and one line a job. It has no thread: it draws only when it is called, which is between rounds."""

import math
import statistics
import time
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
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
    def __init__(self, console: Console, total: int, *, verbose: bool = False, bar: bool = True) -> None:
        self._console = console
        self._total = total
        self._ended = 0
        self._verbose = verbose
        self._label = ""
        # Of a race: the candidate that is ahead.
        self.leader = ""
        self._log: Path | None = None
        self._log_shown = 0
        self._drawn = 0.0
        self._begun: float | None = None
        # Of the jobs that were measured. Those that are done before, or refused, take no time.
        self._job_seconds: list[float] = []
        self._bar = Progress(
            BarColumn(20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
            TextColumn(
                "{task.description}",
                markup=False,
                table_column=Column(no_wrap=True, max_width=max(10, console.width - 52)),
            ),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (bar and console.is_terminal),
        )
        self._task = self._bar.add_task("", total=total, left="")

    def __enter__(self) -> "ProgressView":
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, label: str, log: Path | None = None) -> None:
        self._label, self._log, self._log_shown = label, log, 0
        self._begun = time.monotonic()

    def stage(self, name: str) -> None:
        doing = STAGES.get(name, name)
        words = f"{self.leader} leads; {doing}" if self.leader else f"{doing}: {self._label}"
        self._bar.update(self._task, description=words)
        self._drawn = 0.0
        self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._drawn >= _REDRAW_S:
            self._show_log()
            self._bar.refresh()
            self._drawn = time.monotonic()

    def end(self, label: str, report: Report, note: str = "") -> None:
        self._show_log()
        self._log = None
        self._ended += 1
        if "latency_p50_ms" in report.metrics:
            if self._begun is not None:
                self._job_seconds.append(time.monotonic() - self._begun)
            row = make_row(report)
            outcome = f"{text.number(report.metrics['latency_p50_ms'])} ms"
            if text.capacity(row):
                outcome = f"{text.capacity(row)} requests/s"
            elif report.load:
                outcome = (
                    "overloaded"
                    if report.load["overloaded"]
                    else f"p95 {text.metric(row, 'response_p95_ms') or 'unknown'} ms"
                )
            if report.disturbed:
                outcome += ", disturbed"
            elif row.speedup:
                outcome += f", {text.speedup(row)}"
        else:
            outcome = f"at {report.stage}"
        self._begun = None
        self._bar.update(self._task, completed=self._ended, left=self._time_left())
        line = Text(f"[{self._ended}/{self._total}] {label}: ")
        line.append(report.status, STYLES.get(report.status, "red"))
        self._console.print(line.append(f" {outcome}{note}"), soft_wrap=True)

    def expect(self, more: int) -> None:
        self._total += more
        self._bar.update(self._task, total=self._total)

    def say(self, message: str) -> None:
        say(self._console, message)

    def _time_left(self) -> str:
        if len(self._job_seconds) < _JOBS_TO_FORECAST or self.leader:
            return ""
        return f"~{math.ceil(statistics.fmean(self._job_seconds) * (self._total - self._ended) / 60)} min left"

    def _show_log(self) -> None:
        if self._verbose and self._log and self._log.exists():
            with self._log.open("rb") as file:
                file.seek(self._log_shown)
                chatter = file.read()
            self._log_shown += len(chatter)
            if chatter:
                self._console.print(Text.from_ansi(chatter.decode(errors="replace").rstrip("\n")), soft_wrap=True)
