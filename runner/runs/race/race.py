"""The race: each step spends time where it could change the answer. docs/method.md explains it.

No step drops a candidate for good. Who is still in follows from all rounds so far, so those that lost to a leader come
back if that leader turns out to miss a limit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.job.context import OUT_OF_TIME
from runner.results import noise
from runner.results.limits import Limits, Miss
from runner.results.row import Row, make_row
from runner.results.sections import Outcome, Result
from runner.results.stats.relative_speeds import RelativeSpeeds
from runner.results.verdicts.misses import misses_on_resources, sure_misses_on_resources
from runner.results.verdicts.proven import could_be_proven, misses_on_answers, needs_proof
from runner.results.verdicts.verdict import Subject, Verdict, choose, complexity, outcomes
from runner.runs.race.bench import Bench
from runner.runs.race.candidate_job import CandidateJob
from runner.runs.race.candidates import BATCH_SIZE, Candidate
from runner.status import MEASURED, Status
from runner.views.candidates import why_dropped

_OPENING_TURNS, _FEWEST_TURNS = 2, 4


class Race:
    def __init__(
        self,
        candidates: Sequence[Candidate],
        rescues: Callable[[Candidate], list[Candidate]],
        limits: Limits,
        bench: Bench,
    ) -> None:
        """`rescues` gives the candidates that might mend one that changes too many answers."""
        self._candidates, self._rescues, self._limits, self._bench = candidates, rescues, limits, bench
        self.speeds = RelativeSpeeds([])
        self._rescued: set[str] = set()
        self._misses: dict[CandidateJob, list[Miss]] = {}
        self._ran_out = False

    def decide(self) -> tuple[Verdict, CandidateJob | None]:
        """If the winner misses a limit when it is measured in full, the race goes on without it."""
        while True:
            self.qualify(0.65)
            self._bench.allow(0.9)
            if (best := self.best()) is None or best.final:
                return self.conclude(best), best
            best.final = self._bench.measure(best.candidate, f"{best.candidate.name}, in full", best)
            if best.final is None:
                self._ran_out = True
                self.settle()
                return self.conclude(best := self.best()), best
            self._update()
            if best.final.disturbed or not self._is_out(best):
                return self.conclude(best), best

    def qualify(self, share: float) -> None:
        """Races until the best candidate is known, or until this share of the budget has passed."""
        self._bench.allow(0.75 * share)
        if not self._bench.jobs:
            self._enter(self._candidates)
        self._bench.allow(share)
        while not self._bench.is_out_of_time and self._step():
            pass
        self._ran_out |= self._bench.is_out_of_time
        self._bench.stop_all()

    def settle(self) -> None:
        """No more examples will be checked, so a choice that still needs them gives way to one that is proven."""
        if (best := self.best()) and self._needs_a_full_check(best):
            self._misses = self._find_misses(is_last=True)

    def fitting(self) -> list[CandidateJob]:
        """Those that miss no limit so far, fastest first."""
        return [job for job in self._timed() if not self._is_out(job)]

    def best(self) -> CandidateJob | None:
        """The choice so far or, where none fits, the nearest."""
        if fitting := self.fitting():
            # One that has been measured in full stays the choice, so that no luckier figure can replace its own.
            return choose(fitting, self.speeds, lambda job: (job.final is None, *complexity(job.row)))
        working = [job for job in self._timed() if self._misses[job] and _evidence(job).status == Status.OK]
        return min(working, key=lambda job: sum(miss.distance for miss in self._misses[job]), default=None)

    def fits_in_full(self, job: CandidateJob) -> bool:
        """Checks it on every example first, if the limits need that."""
        if self._needs_a_full_check(job):
            self._bench.check_in_full(job)
            self._update()
        return job in self.fitting() and not self._needs_a_full_check(job)

    def checked_in_batches(self, job: CandidateJob, batch_size: int) -> CandidateJob:
        """Its twin with this batch size, checked on every example."""
        twin = job.candidate.changed({BATCH_SIZE: batch_size})
        for known in self._bench.jobs:
            if known.candidate.check_key == twin.check_key:
                return known
        self._bench.progress.expect(1)
        [new] = self._enter([twin])
        self._bench.check_in_full(new)
        self._update()
        return new

    def conclude(self, best: CandidateJob | None) -> Verdict:
        results = self._results(best)
        for job, result in results.items():
            job.save(result)
        return Verdict(
            Subject.of(_evidence(best or self._bench.jobs[0])),
            self._limits,
            {_evidence(job): result for job, result in results.items()},
            _evidence(best) if best else None,
            raced=True,
            confirmed=best is None or best.final is not None,
            out_of_time=self._ran_out,
        )

    def _enter(self, candidates: Sequence[Candidate]) -> list[CandidateJob]:
        """Each takes its first turns, with the leader."""
        new = self._bench.add(candidates)
        self._update()
        for job in new:
            was_done = bool(job.rounds or job.has_failed)
            while len(job.rounds) < _OPENING_TURNS and not job.has_failed and not self._bench.is_out_of_time:
                rivals = [other for other in self.fitting() if other is not job and other.has_started]
                self._bench.take_turn([job, *rivals[:1]])
                self._update()
            if not (job.rounds or job.has_failed or job.has_started):
                job.row = make_row(replace(job.row.report, error=OUT_OF_TIME))
            if job.row.status == Status.INCOMPLETE:
                self._ran_out = True
            else:
                self._announce(job, was_done)
            self._stop_the_losers()
        return new

    def _announce(self, job: CandidateJob, was_done: bool) -> None:
        note = " (done before)" if was_done else ""
        if self._leader() is job:
            note += "; it leads"
        elif job in self._timed():
            note += f"; {why_dropped(job.row, self._results(self._leader())[job])}"
        self._bench.progress.end(job.candidate.name, job.row.report, note)

    def _step(self) -> bool:
        """False once nothing is left to find out."""
        leader = self._leader()
        if leader and self._needs_a_full_check(leader):
            self._bench.check_in_full(leader)
        elif spoilt := self._worth_rescuing():
            self._rescue(spoilt)
        elif leader and (unsettled := self._unsettled()):
            for job in unsettled:
                job.renew_process()
            self._bench.take_turn(list(dict.fromkeys([leader, *unsettled])))
        elif leader and (choice := self.best()) and self._needs_a_full_check(choice):
            self._bench.check_in_full(choice)
        else:
            return False
        self._update()
        self._stop_the_losers()
        if (now := self._leader()) and (leader is None or now.candidate.variant != leader.candidate.variant):
            self._bench.progress.say(f"Leading: {now.candidate.name}")
        return True

    def _contenders(self) -> list[CandidateJob]:
        """Those that have not clearly lost."""
        fitting, contenders = self.fitting(), []
        for job in fitting:
            least = 1 - noise.FIRST_ROUNDS if len(job.rounds) < _FEWEST_TURNS else 1
            if self.speeds.ratio(job, fitting[0], noise.RACE_STANDARD_ERRORS).high >= least:
                contenders.append(job)
        return contenders

    def _unsettled(self) -> list[CandidateJob]:
        """The contenders that have not had their time. A lone leader needs only enough calls to show its p95."""
        contenders = self._contenders()
        if len(contenders) == 1:
            [leader] = contenders
            lacks_a_p95 = len(leader.rounds) < 2 * _FEWEST_TURNS and sum(leader.seconds) < 1
            return contenders if self._limits.max_p95_ms and lacks_a_p95 else []
        return [
            job
            for job in contenders
            if len(job.rounds) < _FEWEST_TURNS or sum(job.seconds) < job.candidate.config.scenario.duration
        ]

    def _needs_a_full_check(self, job: CandidateJob) -> bool:
        checked = self._best_checked(job)
        return not checked.report.is_checked_in_full and needs_proof(checked, self._limits)

    def _worth_rescuing(self) -> CandidateJob | None:
        """An int8 variant that is kept out by its answers alone, and is faster than any that is left."""
        leader = self._leader()
        for job in self._timed():
            if job is leader:
                break
            misses, candidate = self._misses[job], job.candidate
            is_spoilt = bool(misses) or _evidence(job).status == Status.MISMATCH
            only_by_its_answers = all(miss.limit.is_on_answers for miss in misses)
            is_ahead = leader is None or self.speeds.ratio(job, leader).low > 1
            is_untried = (
                candidate.config.backend.quantization.startswith("int8") and candidate.variant not in self._rescued
            )
            if (
                is_spoilt
                and only_by_its_answers
                and is_ahead
                and is_untried
                and could_be_proven(self._best_checked(job), self._limits)
            ):
                return job
        return None

    def _rescue(self, job: CandidateJob) -> None:
        self._rescued.add(job.candidate.variant)
        if candidates := self._rescues(job.candidate):
            self._bench.progress.say(f"{job.candidate.name} changes too many answers. Trying to rescue it.")
            self._bench.progress.expect(len(candidates))
            self._enter(candidates)

    def _update(self) -> None:
        self.speeds = RelativeSpeeds([timed for job in self._bench.jobs for timed in job.rounds])
        self._misses = self._find_misses()
        self._bench.progress.leader = leader.candidate.name if (leader := self._leader()) else ""

    def _stop_the_losers(self) -> None:
        """Their rows are saved now, in case the race is killed."""
        contenders, results = self._contenders(), self._results(self._leader())
        for job in self._bench.jobs:
            is_unsaved = job.has_started and "result" not in job.row.report.race
            if job not in contenders and (job.is_loaded or is_unsaved):
                job.stop()
                job.save(results[job])
                self._bench.update_summary()

    def _timed(self) -> list[CandidateJob]:
        """Fastest first."""
        timed = [job for job in self._bench.jobs if job.rounds and not job.has_failed]
        return sorted(timed, key=self.speeds.speed, reverse=True)

    def _leader(self) -> CandidateJob | None:
        return next((job for job in self._timed() if not self._is_out(job)), None)

    def _is_out(self, job: CandidateJob) -> bool:
        is_wrong = any(row.status != Status.OK for row in (_evidence(job), self._best_checked(job)))
        return is_wrong or job.row.is_simulated or bool(self._misses[job])

    def _find_misses(self, *, is_last: bool = False) -> dict[CandidateJob, list[Miss]]:
        misses = {}
        for job in self._timed():
            if job.final and job.final.status in MEASURED:
                misses[job] = misses_on_resources(job.final, self._limits)
            else:
                misses[job] = list(sure_misses_on_resources(job.row, job.seconds, self._limits))
        # Those that another limit keeps out are tested last, so that they use up none of the others' risk.
        checked = {job: self._best_checked(job) for job in sorted(misses, key=lambda job: bool(misses[job]))}
        rows = [row for row in dict.fromkeys(checked.values()) if row.status == Status.OK]
        undecided = [] if is_last else [row for row in rows if not row.report.is_checked_in_full]
        on_answers = misses_on_answers(rows, self._limits, undecided)
        return {job: misses[job] + on_answers.get(checked[job], []) for job in misses}

    def _best_checked(self, job: CandidateJob) -> Row:
        """Of the rows with the same answers, the one that rests on the most examples."""
        if job.final and job.final.status in MEASURED:
            return job.final
        rows = []
        for other in self._bench.jobs:
            if other.rounds and not other.has_failed and other.candidate.check_key == job.candidate.check_key:
                rows.append(other.row)
                if other.final and other.final.status in MEASURED:
                    rows.append(other.final)
        return max(rows, key=lambda row: (row.report.is_checked_in_full, row.examples or 0))

    def _results(self, best: CandidateJob | None) -> dict[CandidateJob, Result]:
        results = dict.fromkeys(self._bench.jobs, Result(Outcome.UNTIMED))
        placed = outcomes(self.fitting(), self.speeds, best)
        for job in self._timed():
            if _evidence(job).status in MEASURED:
                speed = self.speeds.ratio(job, best) if best else None
                results[job] = Result(placed.get(job, Outcome.MISSES), speed, self._misses[job])
        return results


def _evidence(job: CandidateJob) -> Row:
    return job.final or job.row
