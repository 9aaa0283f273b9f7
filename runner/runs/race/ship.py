"""Writes the winner's folder, and tries it before it takes its place."""

import math
import shutil
from dataclasses import replace

from runner.errors import JobError
from runner.job.context import Context
from runner.job.folder import SCRATCH_FOLDER, STAGE_FILE
from runner.job.job import resolve
from runner.job.package import Serving, try_package, write_package
from runner.job.run import JobRun
from runner.job.shipping.destination import Destination
from runner.job.shipping.evidence import write_evidence
from runner.job.shipping.trial import Tried
from runner.results.history import has_no_weights
from runner.results.row import Row
from runner.results.verdicts.verdict import Verdict
from runner.runs.race.candidate_job import CandidateJob
from runner.runs.sweep.running import RunningSweep
from runner.views.advice import race_sections
from runner.views.verdict_json import verdict_facts

# predict.py is tried on as many examples as take about this long, within these bounds.
_SECONDS, _FEWEST, _MOST = 1.5, 4, 1000


def ship(verdict: Verdict, winner: CandidateJob, destination: Destination, sweep: RunningSweep) -> Tried:
    """Raises JobError if predict.py does not answer as it must. The destination then stays as it was."""
    assert verdict.choice is not None
    _refuse_random_weights(verdict.choice)
    report, brief = verdict.choice.report, winner.candidate.brief()
    most_under_load = report.settings.get("scenario.max_batch_size")
    batch_size = most_under_load or brief.batch_size
    generates = brief.config.scenario.kind == "generation"
    settings = {
        "hardware.threads": verdict.choice.threads,
        "scenario.input_shapes.batch_size": 1 if generates else batch_size,
    }
    job = resolve(brief.changed(settings).config)
    count = min(max(math.ceil(_SECONDS * (winner.row["throughput_samples_s"] or 0)), _FEWEST), _MOST)
    job = replace(job, check=False, used_examples=min(count, job.used_examples or count))
    context = Context(job, sweep.resources, winner.job.folder, sweep.progress)
    # The race has timed the beams that the model was saved with, unless the user has asked for others.
    serving = Serving(batch_size, most_under_load is not None, context.scenario.shipped_changes())
    if most_under_load:
        replicas, max_wait_ms = (report.settings[f"scenario.{name}"] for name in ("replicas", "max_wait_ms"))
        serving = replace(
            serving, replicas=replicas, max_wait_ms=max_wait_ms, max_p95_ms=verdict.choice["response_limit_ms"]
        )
    serving = replace(serving, has_time_limit=verdict.limits.max_p95_ms is not None)
    sweep.progress.begin(f"{destination.folder}")
    try:
        with context.held, destination.draft() as draft:
            model = JobRun(context, report).load()
            context.enter("ship")
            shipped = write_package(context, model, draft, serving)
            assert shipped is not None
            tried = try_package(context, model, draft, serving, shipped)
            write_evidence(draft, report, race_sections(verdict, tried.sentence), verdict_facts(verdict))
    finally:
        shutil.rmtree(winner.job.folder.path / SCRATCH_FOLDER, ignore_errors=True)
        (winner.job.folder.path / STAGE_FILE).unlink(missing_ok=True)
    return tried


def _refuse_random_weights(row: Row) -> None:
    if has_no_weights(row):
        raise JobError("Its weights are random, so its answers would be random too. Drop no_weights.")
    # A plain encoder may lack its pooler, which its answers do not use.
    if row.weights == "partly random" and row.task != "feature-extraction":
        raise JobError(
            "The checkpoint lacks some of the model's weights, so its answers would be random. Check `task`, or use a "
            "fine-tuned model."
        )
