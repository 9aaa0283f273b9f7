"""The race: each step spends time where it could change the answer. docs/method.md explains it.

No step drops a candidate for good. Who is still in follows from all rounds so far, so those that lost to a leader come
back if that leader turns out to miss a limit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from runner.job.context import OUT_OF_TIME
from runner.results import noise
from runner.results.limits import Limit, Limits, Miss
from runner.results.row import make_row
from runner.results.verdicts.proven import could_be_proven
from runner.results.verdicts.verdict import Subject, Verdict
from runner.runs.race.bench import Bench
from runner.runs.race.candidate import BATCH_SIZE, Candidate
from runner.runs.race.candidate_job import CandidateJob
from runner.runs.race.standings import Standings, evidence
from runner.runs.race.tuning import ORDERED, Tuning
from runner.status import Status
from runner.views.candidates import why_dropped

_OPENING_TURNS, _FEWEST_TURNS = 2, 4
# Another precision or other settings may make up for being this many times slower than the leader.
_WITHIN_REACH = 1.3
# No burst of noise explains being this many times slower, so one turn is enough.
_FAR_BEHIND = 3
# A remedy that leaves this many times the changes that are allowed will not be saved by more of the same.
_HOPELESS = 3
# A remedy gives up about half of the lead, and takes minutes to prove. So it must start from this many times the speed.
_WORTH_A_RESCUE = 1.15
# About how many candidates it takes to tune one setting. Only the time left is estimated from this.
_TRIES_OF_A_SETTING = 2


class Choices(Protocol):
    """What there is to try."""

    all: list[Candidate]
    tuning: Tuning

    def rescues(self, failed: Candidate, *, has_near_ties: bool) -> list[Candidate]:
        """Those that might mend one that changes too many answers."""


class _Tuned(NamedTuple):
    key: str
    # The batch size that fits a limit depends on the variant's speed. The rest depends on the backend.
    scope: str
    # A search that noise has ended too soon goes on, once more turns have made its last value the leader.
    start: int | None


class Race:
    def __init__(self, candidates: Choices, limits: Limits, bench: Bench) -> None:
        self._candidates, self._limits, self._bench = candidates, limits, bench
        self._waiting = list(candidates.all)
        self._tuned: set[_Tuned] = set()
        self.standings = Standings(bench.jobs, limits)
        self._rescued: set[str] = set()
        self._caught_up: set[str] = set()
        self._ran_out = False
        self._shown_leader: CandidateJob | None = None

    def decide(self) -> tuple[Verdict, CandidateJob | None]:
        """If the winner misses a limit when it is measured in full, the race goes on without it."""
        while True:
            self.qualify(0.65, or_until=0.85)
            self._bench.allow(0.9)
            if (best := self.standings.best()) is None or best.final:
                return self.conclude(best), best
            self._show_leader(None if self.standings.is_out(best) else best)
            best.final = self._bench.measure(best.candidate, f"{best.candidate.name}, in full", best)
            if best.final is None:
                self._ran_out = True
                self.settle()
                return self.conclude(best := self.standings.best()), best
            self._update()
            if best.final.disturbed or not self.standings.is_out(best):
                return self.conclude(best), best
            self._tuned.discard(_tuned_for(best.candidate, BATCH_SIZE))  # A smaller one may still fit.

    def qualify(self, share: float, or_until: float = 0.0) -> None:
        """Races until the best candidate is known, or until this share of the budget has passed.

        A long budget lets it go on, for as long as the time to `or_until` is more than trying each backend took.
        The winner's own job takes less than that.
        """
        self._bench.allow(0.75 * share)
        self._try_each_backend()
        self._bench.allow(max(share, or_until - self._bench.spent))
        while not self._bench.is_out_of_time and self._step():
            pass
        self._ran_out |= self._bench.is_out_of_time
        self._enter(self._promising())  # Those that time ran out for get their rows.
        self._bench.stop_all()

    def settle(self) -> None:
        """No more examples will be checked, so a choice that still needs them gives way to one that is proven."""
        if (best := self.standings.best()) and self.standings.needs_a_full_check(best):
            self.standings = Standings(self._bench.jobs, self._limits, is_last=True)

    def fits_in_full(self, job: CandidateJob) -> bool:
        """Checks it on every example first, if the limits need that."""
        if self.standings.needs_a_full_check(job):
            self._bench.check_in_full(job)
            self._update()
        return job in self.standings.fitting() and not self.standings.needs_a_full_check(job)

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
        results = self.standings.results(best)
        for job, result in results.items():
            job.save(result)
        return Verdict(
            Subject.of(evidence(best or self._bench.jobs[0])),
            self._limits,
            {evidence(job): result for job, result in results.items()},
            evidence(best) if best else None,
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
        timed = [job for job in self.standings.timed() if job.candidate.engine == engine]
        for one in reversed(self._candidates.all):
            if found := next((job for job in timed if job.candidate.variant == one.variant), None):
                return found
        return None

    def _is_within_reach(self, job: CandidateJob) -> bool:
        """Of the leader's variant with the same settings, where that was timed: tuning would help them both."""
        if (leader := self.standings.leader()) is None:
            return True
        alike = self._job_of(self._candidates.tuning.like(leader.candidate, job.candidate))
        rival = alike if alike in self.standings.timed() else leader
        speed = self.standings.speeds.speed
        return _WITHIN_REACH * speed(job) >= min(speed(rival), speed(leader))

    def _promising(self) -> list[Candidate]:
        """The next variant that could win. A backend's likeliest come first, so it ends at one that is far behind."""
        for one in self._waiting:
            if self._could_win(one):
                return [other for other in self._waiting if other.variant == one.variant]
        return []

    def _could_win(self, untried: Candidate) -> bool:
        if self._is_too_coarse(untried):
            return False
        return (latest := self._latest_of(untried.engine)) is None or self._is_within_reach(latest)

    def _is_too_coarse(self, candidate: Candidate) -> bool:
        """Where eight bits change too many answers, fewer will too."""
        alike = (job for job in self.standings.timed() if job.candidate.engine == candidate.engine)
        spoilt = (job for job in alike if not self.standings.has_right_answers(job))
        return candidate.config.backend.bits < 8 and any(job.candidate.config.backend.bits == 8 for job in spoilt)

    def _to_tune(self) -> tuple[CandidateJob, str] | None:
        """The leader or, where none fits, the fastest that smaller batches might bring within the limits."""
        job = self.standings.leader() or next(filter(self.standings.has_right_answers, self.standings.timed()), None)
        if job is None:
            return None
        untuned = (key for key in self._candidates.tuning.keys if _tuned_for(job.candidate, key) not in self._tuned)
        return next(((job, key) for key in untuned), None)

    def _tune(self, job: CandidateJob, key: str) -> None:
        self._tuned.add(_tuned_for(job.candidate, key))
        for path in self._candidates.tuning.paths(job.candidate, key):
            self._follow(job, path)
            # Where one way has gained, the other is needed only if that proves to be chance.
            if key in ORDERED and self.standings.leader() not in (job, None):
                self._tuned.discard(_tuned_for(job.candidate, key))
                return

    def _follow(self, last: CandidateJob, path: Sequence[Candidate]) -> None:
        """Goes on while each is faster than the one before, or that one is too large."""
        for candidate in path:
            is_over_a_limit = bool(self.standings.misses[last])
            if self._bench.is_out_of_time or (is_over_a_limit and candidate.batch_size >= last.candidate.batch_size):
                break
            new = self._job_of(candidate) or self._enter([candidate])[0]
            standings = self.standings
            if new not in standings.timed() or not standings.has_right_answers(new):
                break
            if not is_over_a_limit and standings.speeds.speed(new) <= standings.speeds.speed(last):
                break
            last = new

    def _catching_up(self) -> list[Candidate]:
        """A variant that might win with the settings that were found for the leader."""
        if (leader := self.standings.leader()) is None:
            return []
        for job in self.standings.timed():
            if job.candidate.variant in self._caught_up or job.candidate.variant == leader.candidate.variant:
                continue
            twin = self._candidates.tuning.like(job.candidate, leader.candidate)
            if self._is_within_reach(job) and self.standings.has_right_answers(job) and not self._job_of(twin):
                return [twin]
        return []

    def _job_of(self, candidate: Candidate) -> CandidateJob | None:
        return next((job for job in self._bench.jobs if job.candidate.identity == candidate.identity), None)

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
            while self._lacks_opening_turns(job) and not self._bench.is_out_of_time:
                rivals = [other for other in self.standings.fitting() if other is not job and other.has_started]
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

    def _lacks_opening_turns(self, job: CandidateJob) -> bool:
        if job.has_failed or len(job.rounds) >= _OPENING_TURNS:
            return False
        leader, speed = self.standings.leader(), self.standings.speeds.speed
        return not (job.rounds and leader and speed(leader) > _FAR_BEHIND * speed(job))

    def _announce(self, job: CandidateJob, was_done: bool) -> None:
        note = " (done before)" if was_done else ""
        if self.standings.leader() is job:
            note += "; it leads"
        elif job in self.standings.timed():
            note += f"; {why_dropped(job.row, self.standings.results(self.standings.leader())[job])}"
        self._bench.progress.end(job.candidate.name, job.row.report, note)
        untuned = set(self._candidates.tuning.keys) - {tuned.key for tuned in self._tuned}
        self._bench.progress.foresee(sum(map(self._could_win, self._waiting)) + _TRIES_OF_A_SETTING * len(untuned))
        self._show_any_new_leader()

    def _show_any_new_leader(self) -> None:
        """Only once the last one has clearly lost. Equal candidates would otherwise swap places in each round."""
        if self._shown_leader not in self._contenders():
            self._show_leader(self.standings.leader())

    def _show_leader(self, job: CandidateJob | None) -> None:
        self._shown_leader = job
        self._bench.progress.lead(job.candidate.name if job else None)

    def _step(self) -> bool:
        """False once nothing is left to find out."""
        leader = self.standings.leader()
        if promising := self._promising():
            self._enter(promising)
        elif unchecked := self.standings.next_to_check():
            self._check_if_worth_it(unchecked)
        elif spoilt := self._worth_rescuing():
            self._rescue(spoilt)
        elif untuned := self._to_tune():
            self._tune(*untuned)
        elif twins := self._catching_up():
            self._caught_up.add(twins[0].variant)
            self._enter(twins)
        elif leader and (unsettled := self._unsettled()):
            for job in unsettled:
                job.renew_process()
            self._bench.take_turn(list(dict.fromkeys([leader, *unsettled])))
        elif leader and (choice := self.standings.best()) and self.standings.needs_a_full_check(choice):
            self._bench.check_in_full(choice)
        else:
            return False
        self._update()
        self._stop_the_losers()
        self._show_any_new_leader()
        return True

    def _check_if_worth_it(self, job: CandidateJob) -> None:
        """A check on every example costs more than some turns, which may show that it is needless."""
        close = [other for other in self._contenders() if not self.standings.needs_a_full_check(other)]
        if close and len(job.rounds) < 2 * _FEWEST_TURNS:
            self._bench.take_turn([job, close[0]])
        elif job.candidate.is_checked_by_batch and self._to_tune() == (job, BATCH_SIZE):
            self._tune(job, BATCH_SIZE)
        else:
            self._bench.check_in_full(job)

    def _contenders(self) -> list[CandidateJob]:
        """Those that have not clearly lost."""
        fitting, contenders = self.standings.fitting(), []
        for job in fitting:
            least = 1 - noise.FIRST_ROUNDS if len(job.rounds) < _FEWEST_TURNS else 1
            if self.standings.speeds.ratio(job, fitting[0], noise.RACE_STANDARD_ERRORS).high >= least:
                contenders.append(job)
        return contenders

    def _unsettled(self) -> list[CandidateJob]:
        """The contenders that have not had their time. A lone leader needs only enough calls to show its p95."""
        contenders = self._contenders()
        if len(contenders) == 1:
            [leader] = contenders
            lacks_a_p95 = len(leader.rounds) < 2 * _FEWEST_TURNS and sum(leader.seconds) < 1
            return contenders if self._limits.max_p95_ms and lacks_a_p95 else []
        timed_at_length = contenders
        # Near their best, a pipeline's settings hardly matter. So only different variants are worth that time.
        if contenders and contenders[0].row.report.kind == "pipeline":
            fastest = {job.candidate.variant: job for job in reversed(contenders)}
            timed_at_length = list(fastest.values()) if len(fastest) > 1 else []
        return [
            job
            for job in contenders
            if len(job.rounds) < _FEWEST_TURNS
            or (job in timed_at_length and sum(job.seconds) < job.candidate.config.scenario.duration)
        ]

    def _worth_rescuing(self) -> CandidateJob | None:
        """An int8 variant that is kept out by its answers alone, and is well ahead of any that is left."""
        leader = self.standings.leader()
        in_half = [job for job in self.standings.timed() if job.candidate.config.backend.bits == 16]
        if any(miss.limit.is_on_answers for job in in_half for miss in self.standings.misses[job]):
            return None  # No mix with int8 comes closer to the original than that.
        for job in self.standings.timed():
            if job is leader:
                break
            misses, candidate = self.standings.misses[job], job.candidate
            is_spoilt = bool(misses) or evidence(job).status == Status.MISMATCH
            only_by_its_answers = all(miss.limit.is_on_answers for miss in misses)
            lead = self.standings.speeds.ratio(job, leader) if leader else None
            is_ahead = lead is None or (lead.low > 1 and lead.value >= _WORTH_A_RESCUE)
            is_untried = (
                candidate.config.backend.quantization.startswith("int8") and candidate.variant not in self._rescued
            )
            if (
                is_spoilt
                and only_by_its_answers
                and is_ahead
                and is_untried
                and not _is_hopeless(job, misses)
                and could_be_proven(self.standings.best_checked(job), self._limits)
            ):
                return job
        return None

    def _rescue(self, job: CandidateJob) -> None:
        self._rescued.add(job.candidate.variant)
        # Outputs that are far off change more than the near-ties.
        has_near_ties = job.row.report.ran.get("near_ties", False) and evidence(job).status == Status.OK
        remedies = self._candidates.rescues(job.candidate, has_near_ties=has_near_ties)
        if candidates := [one for one in remedies if not self._job_of(one)]:
            self._bench.progress.say(f"{job.candidate.name} changes too many answers. Trying to rescue it.")
            self._enter(candidates)

    def _update(self) -> None:
        self.standings = Standings(self._bench.jobs, self._limits)

    def _stop_the_losers(self) -> None:
        """Their rows are saved now, in case the race is killed."""
        contenders, results = self._contenders(), self.standings.results(self.standings.leader())
        for job in self._bench.jobs:
            is_unsaved = job.has_started and "result" not in job.row.report.race
            if job not in contenders and (job.is_loaded or is_unsaved):
                job.stop()
                job.save(results[job])
                self._bench.update_summary()


def _tuned_for(candidate: Candidate, key: str) -> _Tuned:
    scope = candidate.variant if key == BATCH_SIZE else candidate.engine
    return _Tuned(key, scope, candidate.setting(key) if key in ORDERED else None)


def _is_hopeless(job: CandidateJob, misses: Sequence[Miss]) -> bool:
    if not job.row.get("backend.keep_float"):
        return False
    changed = [(1 - miss.value, 1 - miss.allowed) for miss in misses if miss.limit == Limit.AGREEMENT and miss.value]
    return any(share > _HOPELESS * allowed for share, allowed in changed)
