"""Keeps a race's answer in the report of its winner, so that the page, the app and a pushed copy say the same."""

from dataclasses import replace
from pathlib import Path

from runner.job.folder import JobFolder
from runner.results.report import Report
from runner.results.sections import StoredAnswer
from runner.results.verdicts.race import Decision
from runner.runs.sweep.summary import Summary
from runner.views.answers import race_subject
from runner.views.decision import doubts, rivals_sentence, verdict_sentence


def record_answer(decision: Decision, summary: Summary) -> None:
    """It replaces the answer of an earlier race for the same workload, which may have had other limits."""
    reports = [own for own in summary.read().reports if Path(own.path).parent == summary.folder.resolve()]
    best = decision.best or decision.placings[0].report
    answer = StoredAnswer(
        sentence=verdict_sentence(decision),
        rivals=rivals_sentence(decision),
        doubts=list(doubts(decision)),
        limits=decision.limits.as_flags(),
        chosen=decision.choice is not None,
        until=max((own.finished_at or own.started_at or "" for own in reports), default=""),
    )
    for report in reports:
        if report.job == best.job:
            _store(report, answer)
        elif "answer" in report.race and race_subject(report) == race_subject(best):
            _store(report, None)


def _store(report: Report, answer: StoredAnswer | None) -> None:
    if report.race.get("answer") != answer:
        race = report.race.copy()
        race.pop("answer", None)
        JobFolder(Path(report.path)).save(replace(report, race={**race, "answer": answer} if answer else race))
