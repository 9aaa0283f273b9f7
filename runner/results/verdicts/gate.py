"""A paired run as a gate: each job is judged by its own turns with its baseline."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.results.row import Row
from runner.results.stats.estimate import Estimate, GateStatus, gate, worst
from runner.status import Status


@dataclass(frozen=True)
class GatedJob:
    row: Row
    verdict: GateStatus
    # The job's time over the baseline's. None if it is not ok, was timed alone or was disturbed.
    time_ratio: Estimate | None = None


@dataclass(frozen=True)
class GateResult:
    threshold: float
    jobs: list[GatedJob]

    @property
    def verdict(self) -> GateStatus:
        return worst(job.verdict for job in self.jobs)


def judge_jobs(rows: Iterable[Row], threshold: float) -> GateResult:
    return GateResult(threshold, [_judge(row, threshold) for row in rows])


def _judge(row: Row, threshold: float) -> GatedJob:
    if row.status in (Status.UNSUPPORTED, Status.INCOMPLETE):
        return GatedJob(row, GateStatus.INCONCLUSIVE)
    if row.status != Status.OK:
        return GatedJob(row, GateStatus.FAILED)
    if row.disturbed or (speedup := row.speedup) is None:
        return GatedJob(row, GateStatus.INCONCLUSIVE)
    return GatedJob(row, gate(speedup.inverse(), threshold), speedup.inverse())
