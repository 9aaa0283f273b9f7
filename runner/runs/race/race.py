"""The race: each step spends time where it could change the answer. docs/method.md explains it.

No step drops a candidate for good. Who is still in follows from all rounds so far, so those that lost to a leader come
back if that leader turns out to miss a limit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from runner.job.context import OUT_OF_TIME
from runner.results import noise
from runner.results.limits import Limit, Limits, Miss
from runner.results.row import Row, make_row
from runner.results.sections import Outcome, Result
from runner.results.stats.relative_speeds import RelativeSpeeds
from runner.results.verdicts.misses import misses_on_resources, sure_misses_on_resources
from runner.results.verdicts.proven import could_be_proven, misses_on_answers, needs_proof
from runner.results.verdicts.verdict import Subject, Verdict, choose, complexity, outcomes
from runner.runs.race.bench import Bench
from runner.runs.race.candidate import BATCH_SIZE, Candidate
from runner.runs.race.candidate_job import CandidateJob
from runner.runs.race.tuning import Tuning
from runner.status import MEASURED, Status
from runner.views.candidates import why_dropped

_OPENING_TURNS, _FEWEST_TURNS = 2, 4
# Another precision or other settings may make up for being this many times slower than the leader.
_WITHIN_REACH = 1.3
# A remedy that leaves this many times the changes that are allowed will not be saved by more of the same.
_HOPELESS = 3


class Choices(Protocol):
    """What there is to try."""

    all: list[Candidate]
    tuning: Tuning

    def rescues(self, failed: Candidate, *, has_near_ties: bool) -> list[Candidate]:
        """Those that might mend one that changes too many answers."""


class Race:
    def __init__(self, candidates: Choices, limits: Limits, bench: Bench) -> None:
        self._candidates, self._limits, self._bench = candidates, limits, bench
        self._waiting = list(candidates.all)
        # Each key that has been tuned, with the backend or the variant that it was tuned for.
        self._tuned: set[tuple[str, str]] = set()
        self.speeds = RelativeSpeeds([])
        self._rescued: set[str] = set()
        self._caught_up: set[str] = set()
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
            self._tuned.discard(_tuned_for(best.candidate, BATCH_SIZE))  # A smaller one may still fit.

    def qualify(self, share: float) -> None:
        """Races until the best candidate is known, or until this share of the budget has passed."""
        self._bench.allow(0.75 * share)
        self._try_each_backend()
        self._bench.allow(share)
        while not self._bench.is_out_of_time and self._step():
            pass
        self._ran_out |= self._bench.is_out_of_time
        self._enter(self._promising())  # Those that time ran out for get their rows.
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

    def _try_each_backend(self) -> None:
        """In the first of its variants that runs."""
        while untried := [one for one in self._waiting if not self._latest_of(one.engine)]:
            self._enter([one for one in untried if one.variant == untried[0].variant])

    def _latest_of(self, engine: str) -> CandidateJob | None:
        """The fastest job of the last of this backend's own lines that was timed."""
        timed = [job for job in self._timed() if job.candidate.engine == engine]
        for one in reversed(self._candidates.all):
            if found := next((job for job in timed if job.candidate.variant == one.variant), None):
                return found
        return None

    def _is_within_reach(self, job: CandidateJob) -> bool:
        """Of the leader's variant with the same settings, where that was timed: tuning would help them both."""
        if (leader := self._leader()) is None:
            return True
        alike = self._job_of(self._candidates.tuning.like(leader.candidate, job.candidate))
        rival = alike if alike in self._timed() else leader
        return _WITHIN_REACH * self.speeds.speed(job) >= min(self.speeds.speed(rival), self.speeds.speed(leader))

    def _promising(self) -> list[Candidate]:
        """The next variant that could win. A backend's likeliest come first, so it ends at one that is far behind."""
        for one in self._waiting:
            if (latest := self._latest_of(one.engine)) is None or self._is_within_reach(latest):
                return [other for other in self._waiting if other.variant == one.variant]
        return []

    def _to_tune(self) -> tuple[CandidateJob, str] | None:
        """The leader or, where none fits, the fastest that smaller batches might bring within the limits."""
        job = self._leader() or next(filter(self._has_right_answers, self._timed()), None)
        for key in self._candidates.tuning.keys if job else ():
            if job and _tuned_for(job.candidate, key) not in self._tuned:
                return job, key
        return None

    def _tune(self, job: CandidateJob, key: str) -> None:
        self._tuned.add(_tuned_for(job.candidate, key))
        for path in self._candidates.tuning.paths(job.candidate, key):
            last = job
            for candidate in path:
                is_smaller = candidate.batch_size < last.candidate.batch_size
                if self._bench.is_out_of_time or (self._misses.get(last) and not is_smaller):
                    break
                new = self._job_of(candidate) or self._enter([candidate])[0]
                if new not in self._timed() or not self._has_right_answers(new):
                    break
                if not self._misses.get(last) and self.speeds.speed(new) <= self.speeds.speed(last):
                    break
                last = new
            if last is not job and last is self._leader() and len(path) > 1:
                return

    def _catching_up(self) -> list[Candidate]:
        """A variant that might win with the settings that were found for the leader."""
        if (leader := self._leader()) is None:
            return []
        for job in self._timed():
            if job.candidate.variant in self._caught_up or job.candidate.variant == leader.candidate.variant:
                continue
            twin = self._candidates.tuning.like(job.candidate, leader.candidate)
            if self._is_within_reach(job) and self._has_right_answers(job) and not self._job_of(twin):
                return [twin]
        return []

    def _job_of(self, candidate: Candidate) -> CandidateJob | None:
        return next((job for job in self._bench.jobs if job.candidate.identity == candidate.identity), None)

    def _has_right_answers(self, job: CandidateJob) -> bool:
        is_wrong = any(row.status != Status.OK for row in (_evidence(job), self._best_checked(job)))
        return not (is_wrong or job.row.is_simulated or any(miss.limit.is_on_answers for miss in self._misses[job]))

    def _enter(self, candidates: Sequence[Candidate]) -> list[CandidateJob]:
        """Each takes its first turns, with the leader."""
        if not candidates:
            return []
        self._waiting = [one for one in self._waiting if one not in candidates]
        self._bench.progress.expect(len(candidates))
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
        if promising := self._promising():
            self._enter(promising)
        elif spoilt := self._worth_rescuing():
            self._rescue(spoilt)
        elif leader and self._needs_a_full_check(leader):
            self._bench.check_in_full(leader)
        elif untuned := self._to_tune():
            self._tune(*untuned)
        elif twins := self._catching_up():
            self._caught_up.add(twins[0].variant)
            self._enter(twins)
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
                and not _is_hopeless(job, misses)
                and could_be_proven(self._best_checked(job), self._limits)
            ):
                return job
        return None

    def _rescue(self, job: CandidateJob) -> None:
        self._rescued.add(job.candidate.variant)
        # Outputs that are far off change more than the near-ties.
        has_near_ties = job.row.report.ran.get("near_ties", False) and _evidence(job).status == Status.OK
        remedies = self._candidates.rescues(job.candidate, has_near_ties=has_near_ties)
        if candidates := [one for one in remedies if not self._job_of(one)]:
            self._bench.progress.say(f"{job.candidate.name} changes too many answers. Trying to rescue it.")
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
        return bool(self._misses[job]) or not self._has_right_answers(job)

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


def _tuned_for(candidate: Candidate, key: str) -> tuple[str, str]:
    """The batch size that fits a limit depends on the variant's speed. The rest depends on the backend."""
    return key, candidate.variant if key == BATCH_SIZE else candidate.engine


def _is_hopeless(job: CandidateJob, misses: Sequence[Miss]) -> bool:
    if not job.row.get("backend.keep_float"):
        return False
    changed = [(1 - miss.value, 1 - miss.allowed) for miss in misses if miss.limit == Limit.AGREEMENT and miss.value]
    return any(share > _HOPELESS * allowed for share, allowed in changed)


def _evidence(job: CandidateJob) -> Row:
    return job.final or job.row
