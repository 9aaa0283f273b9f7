"""A paired run as a gate: each job is judged against the baseline that it took turns with."""

import math
from collections.abc import Iterable, Iterator

from runner.results.limits import Limits
from runner.results.row import SAME, Row
from runner.results.stats.estimate import GateStatus
from runner.results.verdicts.evidence import Basis, TimeRatio
from runner.results.verdicts.gate import Cause, GatedJob, GateResult, Reason, Thresholds
from runner.results.verdicts.loss import Loss
from runner.results.verdicts.proven import RISK
from runner.schema.answer_metrics import LIMITED
from runner.status import Status


def judge_jobs(rows: Iterable[Row], thresholds: Thresholds) -> GateResult:
    """The gate passes only if every limit of every job is proven, so each proof may take the whole risk."""
    jobs = [GatedJob(row, [_time(row, thresholds.time), *_answers(row, thresholds)]) for row in rows]
    return GateResult(thresholds, jobs, [] if jobs else [Reason(Cause.NO_JOB, GateStatus.INCONCLUSIVE)])


def _time(row: Row, limit: float | None) -> Reason:
    if row.status in (Status.UNSUPPORTED, Status.INCOMPLETE):
        return Reason(Cause.NOT_OK, GateStatus.INCONCLUSIVE)
    if row.status != Status.OK:
        return Reason(Cause.NOT_OK, GateStatus.FAILED)
    unclear = None if limit is None else GateStatus.INCONCLUSIVE
    if row.disturbed:
        return Reason(Cause.DISTURBED, unclear)
    if row.speedup is None:
        return Reason(Cause.TIMED_ALONE, unclear)
    ratio = TimeRatio(Basis.TURNS, row.speedup.inverse())
    return Reason(Cause.TIME, None if limit is None else ratio.judge(limit), time=ratio)


def _answers(row: Row, thresholds: Thresholds) -> Iterator[Reason]:
    if row.status != Status.OK:
        return
    limits = Limits(min_agreement=thresholds.min_agreement, max_accuracy_drop=thresholds.max_accuracy_drop)
    # A model with other weights is meant to change some answers, so it has no default limit.
    has_the_default = row["baseline_examples"] is not None and _has_the_same_weights(row)
    least, most_drop = limits.agreement if has_the_default else limits.min_agreement, limits.max_accuracy_drop
    same_numbers = _has_the_same_numbers(row)
    yield _agreement(row, least, same_numbers)
    if most_drop is not None:
        yield Reason(Cause.SAME_NUMBERS, GateStatus.PASSED) if same_numbers else _drop(row, most_drop)


def _agreement(row: Row, least: float | None, same_numbers: bool) -> Reason:
    agreement = row["baseline_agreement"]
    if same_numbers and agreement in (None, 1):
        return Reason(Cause.SAME_NUMBERS, GateStatus.PASSED if least else None)
    if agreement is None:
        cause = Cause.NOT_COMPARED if row["baseline_relative_error"] is None else Cause.OTHER_NUMBERS
        return Reason(cause, GateStatus.INCONCLUSIVE if least else None)
    count = min(int(row["baseline_examples"] or 0), row.examples or 0)
    # Without a spread, an answer of many tokens counts as no more evidence than one label does.
    changed = Loss(1 - agreement, count, allowed=1 - least if least else math.inf)
    if least and same_numbers:  # Only ties went the other way.
        return Reason(Cause.CHANGED_ANSWERS, GateStatus.PASSED, loss=changed)
    return _proof(Cause.CHANGED_ANSWERS, changed)


def _drop(row: Row, most: float) -> Reason:
    old, spread = row["baseline_quality"], row["baseline_drop_spread"]
    for figure in LIMITED:
        if old is not None and spread is not None and (new := row[figure.name]) is not None:
            drop = old - new if figure.better == "higher" else new - old
            loss = Loss(drop, int(row["quality_drop_count"] or 0), most, spread, figure)
            return _proof(Cause.QUALITY_DROP, loss)
    return Reason(Cause.NO_QUALITY, GateStatus.INCONCLUSIVE)


def _proof(cause: Cause, loss: Loss) -> Reason:
    if not loss.has_a_limit:
        return Reason(cause, None, loss=loss)
    if loss.is_over:
        return Reason(cause, GateStatus.FAILED, loss=loss)
    if loss.is_proven(RISK):
        return Reason(cause, GateStatus.PASSED, loss=loss)
    return Reason(cause, GateStatus.INCONCLUSIVE, loss=loss, count=loss.examples_needed(RISK) or 0)


def _has_the_same_weights(row: Row) -> bool:
    model, baseline = row.report.model, row.report.baseline
    if row.report.ran.get("adapter") != baseline.get("ran", {}).get("adapter"):
        return False
    # Another version of a library may draw other random weights from the same seed.
    if baseline.get("python") and row.weights in ("random", "partly random"):
        return False
    if not row.baseline_model:
        return True
    old = model.get("other_fingerprints", {}).get("baseline_model")
    return old is not None and old == model.get("fingerprint")


def _has_the_same_numbers(row: Row) -> bool:
    if (error := row["baseline_relative_error"]) is not None:
        return error <= SAME
    # Of a generation only the tokens are compared. Its logits were checked against the weights that both sides have.
    return row["baseline_agreement"] == 1 and row.has_the_same_numbers and _has_the_same_weights(row)
