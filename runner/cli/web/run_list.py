"""The table of runs: each one's model, state, time and result."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from runner.cli.web.run import Run, RunState
from runner.cli.web.standing import answers_of, standing_of
from runner.cli.web.state import State
from runner.cli.web.templating import render
from runner.results.collect import SUMMARY_FILE, Collector
from runner.results.report import Report
from runner.results.table import build_table
from runner.views import text

_MOST_RUNS = 200


@dataclass(frozen=True)
class _Outline:
    # It is read again when this has changed.
    stamp: object
    reports: list[Report]
    result: str


@dataclass(frozen=True)
class _Line:
    name: str
    model: str
    standing: str
    began: str
    took: str
    result: str


class RunList:
    def __init__(self, state: State) -> None:
        self._state = state
        self._outlines: dict[Path, _Outline] = {}

    def html(self) -> str:
        runs = self._state.runs()
        lines = [self._line(name, folder) for name, folder in list(runs.items())[:_MOST_RUNS]]
        return str(render("runs.html", lines=lines, count=len(runs)))

    def _line(self, name: str, folder: Path) -> _Line:
        run = self._state.queue.runs.get(folder)
        outline = _Outline(None, [], "") if run and run.is_open else self._outline(folder, run)
        models = list(dict.fromkeys(str(report.settings.get("model")) for report in outline.reports))
        if not models:
            models = [str(run.values.get("model", "")) if run else ""]
        model = models[0] if len(models) == 1 else text.counted(len(models), "model")
        began, took = _times(
            (run and run.submitted_at) or self._state.library.sweeps().get(folder, ""), outline.reports
        )
        return _Line(
            name, model, standing_of(run, outline.reports), began, took, (run and run.reason) or outline.result
        )

    def _outline(self, folder: Path, run: Run | None) -> _Outline:
        summary = folder / SUMMARY_FILE
        stamp = (run and run.state, summary.stat().st_mtime_ns if summary.exists() else self._state.library.version())
        if folder not in self._outlines or self._outlines[folder].stamp != stamp:
            table = build_table(Collector().collect([folder]).reports)
            found = answers_of(run, table) if not run or run.state == RunState.DONE else []
            result = found[0].sentence if found else ""
            if len(found) > 1:
                result = f"{len(found)} answers, for several models or workloads."
            self._outlines[folder] = _Outline(stamp, table.reports, result)
        return self._outlines[folder]


def _times(began: str, reports: list[Report]) -> tuple[str, str]:
    """When it began, in the server's time zone, and how long its jobs took."""
    try:
        shown = f"{datetime.fromisoformat(began).astimezone():%Y-%m-%d %H:%M %Z}"
        stamps = [stamp for report in reports for stamp in (report.started_at, report.finished_at) if stamp]
        times = list(map(datetime.fromisoformat, stamps))
        seconds = (max(times) - min(times)).total_seconds() if times else 0
    except (ValueError, TypeError):
        return "", ""
    if not seconds:
        return shown, ""
    return shown, f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
