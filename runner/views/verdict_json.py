"""A verdict as the JSON of `decide` and `recommend`. docs/results.md lists its keys."""

from dataclasses import asdict

from runner.codec import JsonObject
from runner.results.sections import Outcome
from runner.results.verdicts.verdict import Verdict
from runner.views.answers import answer_of
from runner.views.candidates import candidate_name, why_dropped
from runner.views.caveats import left_out, missing_from_a_sweep
from runner.views.traffic import sizing_json


def verdict_json(verdict: Verdict) -> JsonObject:
    answer, choice = answer_of(verdict), verdict.choice
    missing = [] if verdict.raced else [*missing_from_a_sweep(verdict), *left_out(verdict)]
    return {
        "job": choice and choice.job,
        "tied": [row.job for row in verdict.rows(Outcome.TIED)],
        "reason": " ".join(filter(None, (answer.sentence, answer.details, *missing))),
        "model": verdict.subject.model,
        "revision": verdict.subject.revision,
        "workload": verdict.subject.workload.describe(),
        "path": (choice and choice.report.path) or None,
        "nearest": verdict.best.job if verdict.best and verdict.misses else None,
        "unfinished": len(verdict.unfinished),
        "disturbed": len(verdict.disturbed),
        "notes": [note for note in (*answer.caveats, *answer.warnings) if note not in missing],
    } | verdict_facts(verdict)


def verdict_facts(verdict: Verdict) -> JsonObject:
    """These name no path, so they can be shipped."""
    candidates = [
        {
            "job": row.job,
            "name": candidate_name(row),
            "outcome": result.outcome,
            "dropped": why_dropped(row, result),
            "speed": result.speed and asdict(result.speed),
        }
        for row, result in verdict.results.items()
    ]
    return {
        "finding": verdict.finding.name.lower(),
        "limits": verdict.limits.with_the_default().given(),
        "confirmed": verdict.confirmed,
        "out_of_time": verdict.out_of_time,
        **(sizing_json(verdict.sizing) if verdict.sizing else {}),
        "candidates": candidates,
    }
