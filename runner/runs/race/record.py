"""Writes a race's verdict into the reports of its candidates."""

from dataclasses import replace
from pathlib import Path

from runner.job.folder import JobFolder
from runner.results.verdicts.stored import to_store
from runner.results.verdicts.verdict import Subject, Verdict
from runner.runs.race.candidate_job import with_result
from runner.runs.sweep.summary import Summary


def record_verdict(verdict: Verdict, summary: Summary) -> None:
    """It replaces that of an earlier race for the same workload, which may have had other limits."""
    rows = [row for row in summary.read().rows if Path(row.report.path).parent == summary.folder.resolve()]
    stored = to_store(verdict, until=max((row.report.time for row in rows), default=""))
    holder = verdict.best or next(iter(verdict.results))
    for row in rows:
        report = with_result(row.report, stored.results[row.job]) if row.job in stored.results else row.report
        race = report.race.copy()
        if row.job == holder.job or Subject.of(row) == Subject.of(holder):
            race.pop("answer", None)
            race.pop("verdict", None)
        if row.job == holder.job:
            race["verdict"] = stored
        if race != row.report.race:
            JobFolder(Path(report.path)).save(replace(report, race=race))
