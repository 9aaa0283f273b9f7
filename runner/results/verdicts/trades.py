"""What a looser limit on the answers would buy."""

from dataclasses import dataclass, replace

from runner.results.limits import Limits
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.verdicts.proven import misses_on_answers
from runner.results.verdicts.verdict import Verdict
from runner.status import Status

_AGREEMENTS = (0.999, 0.995, 0.99, 0.98, 0.97, 0.95, 0.9, 0.85, 0.8)
_DROPS = (0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1)


@dataclass(frozen=True)
class Trade:
    row: Row
    # Only the limits that differ from the verdict's.
    looser: Limits


def trades(verdict: Verdict) -> list[Trade]:
    """The least loosening first. Each names a faster row than the one before it."""
    kept_out = [row for row in verdict.rows(Outcome.MISSES) if _is_kept_out_by_its_answers(row, verdict)]
    found: list[Trade] = []
    for looser in _looser(verdict.limits) if kept_out else ():
        misses = misses_on_answers(kept_out, replace(verdict.limits, **looser.given()))  # type: ignore[arg-type]
        row = next((row for row in kept_out if not misses[row]), None)
        if row and (not found or kept_out.index(row) < kept_out.index(found[-1].row)):
            found.append(Trade(row, looser))
    return found


def _is_kept_out_by_its_answers(row: Row, verdict: Verdict) -> bool:
    result = verdict.results[row]
    only_by_its_answers = bool(result.misses) and all(miss.limit.is_on_answers for miss in result.misses)
    is_faster = verdict.choice is None or (result.speed is not None and result.speed.low > 1)
    return row.status == Status.OK and only_by_its_answers and is_faster


def _looser(limits: Limits) -> list[Limits]:
    agreement, drop = limits.agreement, limits.max_accuracy_drop
    found = [Limits(min_agreement=share) for share in _AGREEMENTS if agreement and share < agreement]
    return found + [Limits(max_accuracy_drop=share) for share in _DROPS if drop is not None and share > drop]
