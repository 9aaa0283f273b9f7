"""Who leads a race and who is out, from all rounds and checks so far."""

from collections.abc import Sequence

from runner.results.limits import Limit, Limits, Miss
from runner.results.row import Row
from runner.results.sections import Outcome, Result
from runner.results.stats.relative_speeds import RelativeSpeeds
from runner.results.verdicts.misses import misses_on_resources, sure_misses_on_resources
from runner.results.verdicts.proven import misses_on_answers, needs_proof
from runner.results.verdicts.verdict import choose, complexity, outcomes
from runner.runs.race.candidate_job import CandidateJob
from runner.status import MEASURED, Status

# A variant in 16 bits is tested before those in fewer that are less than this many times as fast.
_SAFER_FIRST = 1.3


class Standings:
    def __init__(self, jobs: Sequence[CandidateJob], limits: Limits, *, is_last: bool = False) -> None:
        """If it `is_last`, no more examples will be checked, so a job that still needs them is out."""
        self._jobs, self._limits = jobs, limits
        self.speeds = RelativeSpeeds([timed for job in jobs for timed in job.rounds])
        self.misses = self._find_misses(is_last=is_last)

    def timed(self) -> list[CandidateJob]:
        """Fastest first."""
        timed = [job for job in self._jobs if job.rounds and not job.has_failed]
        return sorted(timed, key=self.speeds.speed, reverse=True)

    def fitting(self) -> list[CandidateJob]:
        """Those that miss no limit so far, fastest first."""
        return [job for job in self.timed() if not self.is_out(job)]

    def leader(self) -> CandidateJob | None:
        return next((job for job in self.timed() if not self.is_out(job)), None)

    def best(self) -> CandidateJob | None:
        """The choice so far or, where none fits, the nearest."""
        if fitting := self.fitting():
            # One that has been measured in full stays the choice, so that no luckier figure can replace its own.
            return choose(fitting, self.speeds, lambda job: (job.final is None, *complexity(job.row)))
        working = [job for job in self.timed() if self.misses[job] and evidence(job).status == Status.OK]
        return min(working, key=lambda job: sum(miss.distance for miss in self.misses[job]), default=None)

    def is_out(self, job: CandidateJob) -> bool:
        return bool(self.misses[job]) or not self.has_right_answers(job)

    def has_right_answers(self, job: CandidateJob) -> bool:
        is_wrong = any(row.status != Status.OK for row in (evidence(job), self.best_checked(job)))
        return not (is_wrong or job.row.is_simulated or any(miss.limit.is_on_answers for miss in self.misses[job]))

    def needs_a_full_check(self, job: CandidateJob) -> bool:
        checked = self.best_checked(job)
        return not checked.report.is_checked_in_full and needs_proof(checked, self._limits)

    def next_to_check(self) -> CandidateJob | None:
        """The leader, or a safer one that is tested before it. Failing first, the leader would use up its risk."""
        # Where a simpler one is as fast and needs no check, that would be chosen anyway.
        if (leader := self.leader()) is None or not all(map(self.needs_a_full_check, (leader, self.best() or leader))):
            return None
        safer = [job for job in self.fitting() if job.candidate.config.backend.bits == 16]
        return max(filter(self.needs_a_full_check, [leader, *safer]), key=self._precedence)

    def best_checked(self, job: CandidateJob) -> Row:
        """Of the rows with the same answers, the one that rests on the most examples."""
        if job.final and job.final.status in MEASURED:
            return job.final
        rows = []
        for other in self._jobs:
            if other.rounds and not other.has_failed and other.candidate.check_key == job.candidate.check_key:
                rows.append(other.row)
                if other.final and other.final.status in MEASURED:
                    rows.append(other.final)
        return max(rows, key=lambda row: (row.report.is_checked_in_full, row.examples or 0))

    def results(self, best: CandidateJob | None) -> dict[CandidateJob, Result]:
        results = dict.fromkeys(self._jobs, Result(Outcome.UNTIMED))
        placed = outcomes(self.fitting(), self.speeds, best)
        for job in self.timed():
            if evidence(job).status in MEASURED:
                speed = self.speeds.ratio(job, best) if best else None
                results[job] = Result(placed.get(job, Outcome.MISSES), speed, self.misses[job])
        return results

    def _precedence(self, job: CandidateJob) -> tuple[bool, float]:
        """In the order of the tests. A remedy is tried only once the leader is proven, so it comes last."""
        weight = _SAFER_FIRST if job.candidate.config.backend.bits == 16 else 1
        return not job.candidate.is_a_remedy, weight * self.speeds.speed(job)

    def _misses_of_a_twin(self, job: CandidateJob) -> list[Miss]:
        """Another budget of tokens hardly changes a call's p95, so it is not worth another job in full."""
        for other in self._jobs:
            final = other.final
            if final and final.status in MEASURED and _but_for_tokens(other.row) == _but_for_tokens(job.row):
                return [miss for miss in misses_on_resources(final, self._limits) if miss.limit == Limit.P95]
        return []

    def _find_misses(self, *, is_last: bool) -> dict[CandidateJob, list[Miss]]:
        misses = {}
        for job in self.timed():
            if job.final and job.final.status in MEASURED:
                misses[job] = misses_on_resources(job.final, self._limits)
            else:
                sure = list(sure_misses_on_resources(job.row, job.seconds, self._limits))
                misses[job] = sure or self._misses_of_a_twin(job)
        # Those that another limit keeps out are tested last, so that they use up none of the others' risk.
        in_order = sorted(misses, key=lambda job: (not misses[job], self._precedence(job)), reverse=True)
        checked = {job: self.best_checked(job) for job in in_order}
        rows = [row for row in dict.fromkeys(checked.values()) if row.status == Status.OK]
        undecided = [] if is_last else [row for row in rows if not row.report.is_checked_in_full]
        on_answers = misses_on_answers(rows, self._limits, undecided)
        return {job: misses[job] + on_answers.get(checked[job], []) for job in misses}


def _but_for_tokens(row: Row) -> object:
    if row.report.kind != "pipeline":
        return row
    return row.variant, row.batch_size, row.threads, row.report.ran.get("streams")


def evidence(job: CandidateJob) -> Row:
    return job.final or job.row
