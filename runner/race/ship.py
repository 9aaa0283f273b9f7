"""Writes the winner's folder, and tries it before it takes its place."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

from runner.decisions.race import Decision
from runner.jobs.admission import admit
from runner.jobs.build import build
from runner.jobs.context import Context
from runner.jobs.folder import SCRATCH_FOLDER, STAGE_FILE
from runner.jobs.job import resolve
from runner.jobs.model_process import ModelProcess
from runner.jobs.package import try_package, write_package
from runner.jobs.prepare import fit_to_graph, prepare
from runner.race.entrant import Entrant
from runner.shipping.destination import draft_of
from runner.shipping.evidence import write_evidence
from runner.shipping.trial import Tried
from runner.sweep.running import RunningSweep
from runner.views.decision import decision_facts, decision_sections

# predict.py is tried on as many examples as take about this long, within these bounds.
_SECONDS, _FEWEST, _MOST = 1.5, 4, 1000


def ship(decision: Decision, winner: Entrant, folder: Path, sweep: RunningSweep) -> Tried:
    """Raises JobError if predict.py does not answer as the measured model does. `folder` then stays as it was."""
    assert decision.choice is not None
    report, brief = decision.choice, winner.candidate.brief()
    batch_size = report.settings.get("scenario.max_batch_size") or brief.batch_size
    if brief.config.scenario.kind == "generation":
        batch_size = 1
    settings = {"hardware.threads": report.row["threads"], "scenario.input_shapes.batch_size": batch_size}
    job = resolve(brief.changed(settings).config)
    count = min(max(math.ceil(_SECONDS * winner.report.row["throughput_samples_s"]), _FEWEST), _MOST)
    # Only the reference can tell the language that a speech model's prompt names.
    listens = report.row["task"] == "automatic-speech-recognition"
    job = replace(job, check=listens, used_examples=min(count, job.used_examples or count))
    context = Context(job, sweep.resources, winner.job.folder, sweep.progress)
    sweep.progress.begin(f"{folder}")
    try:
        with context.held, draft_of(folder) as draft:
            placement = admit(context)
            job = context.job = fit_to_graph(context)
            prepared = prepare(context, placement, job.original)
            model = ModelProcess(context, prepared, build(context, prepared, job.subject))
            context.enter("ship")
            tried = try_package(
                context, model, draft, write_package(context, model, draft, placement.threads, batch_size)
            )
            write_evidence(draft, report, decision_sections(decision, tried.sentence), decision_facts(decision))
    finally:
        shutil.rmtree(winner.job.folder.path / SCRATCH_FOLDER, ignore_errors=True)
        (winner.job.folder.path / STAGE_FILE).unlink(missing_ok=True)
    return tried
