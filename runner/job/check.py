"""The fourth step of a job: which kernels ran, and whether the answers hold.

It comes after the last round, so that the reference's answers are not in the worker's peak memory.
"""

import itertools
from dataclasses import replace

from runner.backends.base import BY_NEXT_TOKENS, BY_OWN_LOG_PROBABILITIES
from runner.codec import JsonObject
from runner.job import identify
from runner.job.context import Context
from runner.job.job import Job
from runner.job.measure import memory_shortage
from runner.job.model_process import ModelProcess
from runner.job.results import Checked, weights_kind, what_ran
from runner.job.worker.checking import CheckAnswers, Inspect, WriteAnswers
from runner.job.worker.continuing import Continue, JudgeContinuations, JudgeGenerated
from runner.job.worker.files import Batches
from runner.job.worker.serving import CheckKeptAnswers, HandOverTexts
from runner.models.checks.answers import Comparison, default_tolerance
from runner.models.checks.difference import difference, paired_quality, text_difference
from runner.models.checks.under_load import CHECKED, choose_to_judge
from runner.models.tasks import find_task
from runner.schema.examples import Decision
from runner.status import Stage


def check(context: Context, model: ModelProcess, baseline: ModelProcess | None) -> Checked:
    context.enter(Stage.CHECK)
    job, theirs, their_answers = context.job, None, None
    if baseline:
        side_by_side = _compares_answers(job, model)
        # Under load, the baseline only shows how fast the machine was.
        if _has_a_reference(job, model, baseline) and not job.traffic:
            theirs = _compare(context, baseline, None, by_example=side_by_side)
        if side_by_side:
            their_answers = _answers(context, baseline)
        baseline.stop()
    inspections = model.call(Inspect(copy_fits=memory_shortage(context, model.prepared, model) is None))
    facts = model.prepared.entry.facts
    ours = context.sweep.checked.get(context.folder.path.name) if context.folder else None
    if ours is None and facts.has_reference:
        ours = _compare(context, model, job.tolerance, inspections[0].details)
    if job.traffic and ours and not job.traffic.through_server:
        return Checked(inspections, ours, theirs, under_load=_under_load(context, model, inspections[0].details))
    if baseline is None or their_answers is None:
        return Checked(inspections, ours, theirs)
    decisions, batch_size = find_task(facts.task).decisions, job.scenario.input_shapes.batch_size
    gradings = facts.grading, baseline.prepared.entry.facts.grading
    between = difference(_answers(context, model), their_answers, decisions, batch_size, *gradings)
    if ours and theirs:
        between = text_difference(ours, theirs) or between
        between.scores |= paired_quality(ours, theirs)
    return Checked(inspections, ours, theirs, between)


def _compares_answers(job: Job, model: ModelProcess) -> bool:
    """Whether the job's answers are compared with its baseline's."""
    # A training step changes the weights, so its outputs say nothing of the two models.
    if not job.check or job.scenario.kind == "training":
        return False
    if job.baseline_model or (job.baseline and job.baseline.python):
        return True
    # A server may answer with text, whose tokens need not be those of another runtime that wrote the same.
    return job.fail_over is not None and not _gives_no_logits(model)


def _gives_no_logits(model: ModelProcess) -> bool:
    return model.loaded.runtime.details.get("checked_by") in (BY_OWN_LOG_PROBABILITIES, BY_NEXT_TOKENS)


def _under_load(context: Context, model: ModelProcess, inspected: JsonObject) -> Comparison:
    """The worst replica counts."""
    job, entry, tolerance = context.job, model.prepared.entry, context.job.tolerance
    if tolerance is None:
        tolerance = default_tolerance(what_ran(model.built, model.loaded, inspected))
    if not context.scenario.generates:
        is_top = entry.facts.grading is None or entry.facts.grading.decision == Decision.TOP
        decisions = list(find_task(entry.facts.task).decisions) if is_top else []
        each = model.call(CheckKeptAnswers(decisions, tolerance))
        count = sum(replica.scores.get(CHECKED, 0) for replica in each)
        return replace(max(each, key=_badness), scores={CHECKED: count})
    answers = [answer for replica in model.call(HandOverTexts()) for answer in replica if not answer.is_unknown]
    if not answers:
        return Comparison(scores={CHECKED: 0})
    context.pause_last()
    spec, chosen = identify.fetch(context, job.original), choose_to_judge(answers)
    found = context.launcher.ask(JudgeGenerated(spec, model.prepared.placement, entry.folder, list(chosen), tolerance))
    return replace(found, scores={CHECKED: sum(answer in chosen for answer in answers)})


def _badness(found: Comparison) -> tuple[bool, float]:
    return found.mismatch is not None, found.relative_error or 0


def _has_a_reference(job: Job, model: ModelProcess, baseline: ModelProcess) -> bool:
    variant, facts = baseline.built.variant, baseline.prepared.entry.facts
    # A converted `baseline_model` has borrowed the job's inputs, whose answers are another model's.
    borrowed = job.baseline_model is not None and baseline.prepared is model.prepared
    # Another version of a library may draw other random weights from the same seed.
    same_weights = not variant.python or weights_kind(variant.model.spec, facts) == "pretrained"
    # The reference carries the job's adapter.
    return (
        facts.has_reference and not borrowed and same_weights and variant.backend.adapter == job.subject.backend.adapter
    )


def _answers(context: Context, model: ModelProcess) -> Batches:
    folder = context.scratch("answers")
    # Every rank answers, since they may wait for each other.
    model.call([WriteAnswers(folder / f"{rank}.npz") for rank in range(len(model.ranks))])
    return Batches(folder / "0.npz")


def _compare(
    context: Context,
    model: ModelProcess,
    tolerance: float | None,
    inspected: JsonObject | None = None,
    *,
    by_example: bool = True,
) -> Comparison:
    """The worst rank counts."""
    if tolerance is None:
        tolerance = default_tolerance(what_ran(model.built, model.loaded, inspected))
    if _gives_no_logits(model):
        job, variant = context.job, model.built.variant
        spec = identify.fetch(context, variant.model if variant.is_baseline else job.original)
        continuations = list(itertools.chain.from_iterable(model.call(Continue())))
        context.pause_last()
        return context.launcher.ask(JudgeContinuations(spec, model.prepared.placement, continuations, tolerance))
    comparisons = model.call(CheckAnswers(tolerance, model.prepared.entry.facts.grading, by_example))
    return max(comparisons, key=_badness)
