"""The fourth step of a job: which kernels ran, and whether the answers hold.

It comes after the last round, so that the reference's answers are not in the worker's peak memory.
"""

from runner.checks.answers import Comparison, default_tolerance
from runner.codec import JsonObject
from runner.jobs.context import Context
from runner.jobs.measure import memory_shortage
from runner.jobs.model_process import ModelProcess
from runner.jobs.results import Checked, Prepared, weights_kind, what_ran
from runner.status import Stage
from runner.worker.checking import CheckAnswers, Inspect


def check(context: Context, prepared: Prepared, model: ModelProcess, baseline: ModelProcess | None) -> Checked:
    context.enter(Stage.CHECK)
    job, facts, theirs = context.job, prepared.entry.facts, None
    if baseline:
        variant = baseline.built.variant
        # Another version of a library may draw other random weights from the same seed.
        same_weights = not variant.python or weights_kind(job.subject.model.spec, facts) == "pretrained"
        # The reference carries the job's adapter.
        if facts.has_reference and same_weights and variant.backend.adapter == job.subject.backend.adapter:
            theirs = _compare(prepared, baseline, None)
        baseline.stop()
    inspections = model.call(Inspect(copy_fits=memory_shortage(context, prepared, model) is None))
    ours = _compare(prepared, model, job.tolerance, inspections[0].details) if facts.has_reference else None
    return Checked(inspections, ours, theirs)


def _compare(
    prepared: Prepared, model: ModelProcess, tolerance: float | None, inspected: JsonObject | None = None
) -> Comparison:
    """The worst rank counts."""
    if tolerance is None:
        tolerance = default_tolerance(what_ran(model.built, model.loaded, inspected))
    comparisons = model.call(CheckAnswers(prepared.entry.folder, prepared.entry.facts.task, tolerance))
    return max(comparisons, key=lambda found: (found.mismatch is not None, found.relative_error or 0))
