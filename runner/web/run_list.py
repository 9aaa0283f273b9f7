"""The table of runs: each one's model, state, time and result."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from runner.results.collect import SUMMARY_FILE, Collector
from runner.results.report import Report
from runner.results.table import build_table
from runner.views import text
from runner.views.answers import answers
from runner.web.run import Run, RunState
from runner.web.standing import standing_of
from runner.web.state import State
from runner.web.wording import escape, for_the_form

_MOST_RUNS = 200


@dataclass(frozen=True)
class _Outline:
    # It is read again when this has changed.
    stamp: object
    reports: list[Report]
    result: str


class RunList:
    def __init__(self, state: State) -> None:
        self._state = state
        self._outlines: dict[Path, _Outline] = {}

    def html(self) -> str:
        if not (runs := self._state.runs()):
            return "<p>There is no run yet.</p>"
        lines = "".join(self._line(name, folder) for name, folder in list(runs.items())[:_MOST_RUNS])
        head = "".join(f"<th>{heading}</th>" for heading in ("Model", "State", "Time", "Result"))
        more = f"<p>These are the newest {_MOST_RUNS} of {len(runs):,} runs.</p>" if len(runs) > _MOST_RUNS else ""
        return f'<table class="runs"><thead><tr>{head}</tr></thead><tbody>{lines}</tbody></table>{more}'

    def _line(self, name: str, folder: Path) -> str:
        run = self._state.queue.runs.get(folder)
        outline = _Outline(None, [], "") if run and run.is_open else self._outline(folder, run)
        models = list(dict.fromkeys(str(report.row["model"]) for report in outline.reports))
        model = (
            text.counted(len(models), "model")
            if models[1:]
            else models[0]
            if models
            else run and run.values.get("model")
        )
        cells = (
            f'<button data-run="{escape(name)}">{escape(model)}</button><div class="note">{escape(name)}</div>',
            escape(standing_of(run, outline.reports)),
            _time((run and run.submitted_at) or self._state.library.sweeps().get(folder, ""), outline.reports),
            escape(for_the_form((run and run.reason) or outline.result)),
        )
        return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"

    def _outline(self, folder: Path, run: Run | None) -> _Outline:
        summary = folder / SUMMARY_FILE
        stamp = (run and run.state, summary.stat().st_mtime_ns if summary.exists() else self._state.library.version())
        if folder not in self._outlines or self._outlines[folder].stamp != stamp:
            table = build_table(Collector().collect([folder]).reports)
            found = answers(table) if not run or run.state == RunState.DONE else []
            result = (
                f"{len(found)} answers, for several models or workloads."
                if found[1:]
                else "".join(own.sentence for own in found)
            )
            self._outlines[folder] = _Outline(stamp, table.reports, result)
        return self._outlines[folder]


def _time(began: str, reports: list[Report]) -> str:
    """When it began, in the server's time zone, and how long its jobs took."""
    try:
        shown = f"{datetime.fromisoformat(began).astimezone():%Y-%m-%d %H:%M %Z}"
        times = [
            datetime.fromisoformat(own) for report in reports for own in (report.started_at, report.finished_at) if own
        ]
        seconds = (max(times) - min(times)).total_seconds() if times else 0
    except (ValueError, TypeError):
        return ""
    took = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
    return shown + (f'<div class="note">took {took}</div>' if seconds else "")
