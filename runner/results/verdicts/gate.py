"""A paired run as a gate: each job is judged by its own turns with its baseline."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.results.report import Report
from runner.results.stats.estimate import Estimate, Verdict, gate, worst
from runner.results.verdicts.work import speedup_of
from runner.status import Status


@dataclass(frozen=True)
class GatedJob:
    report: Report
    verdict: Verdict
    # The job's time over the baseline's. None if it is not ok, was timed alone or was disturbed.
    time_ratio: Estimate | None = None


@dataclass(frozen=True)
class GateResult:
    threshold: float
    jobs: list[GatedJob]

    @property
    def verdict(self) -> Verdict:
        return worst(job.verdict for job in self.jobs)


def judge_jobs(reports: Iterable[Report], threshold: float) -> GateResult:
    return GateResult(threshold, [_judge(report, threshold) for report in reports])


def _judge(report: Report, threshold: float) -> GatedJob:
    if report.status in (Status.UNSUPPORTED, Status.INCOMPLETE):
        return GatedJob(report, Verdict.INCONCLUSIVE)
    if report.status != Status.OK:
        return GatedJob(report, Verdict.FAILED)
    if report.disturbed or (speedup := speedup_of(report.row)) is None:
        return GatedJob(report, Verdict.INCONCLUSIVE)
    return GatedJob(report, gate(speedup.inverse(), threshold), speedup.inverse())
