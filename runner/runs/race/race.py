"""The race: each step spends time where it could change the answer. docs/method.md explains it.

No step drops a candidate for good. Who is still in follows from all rounds so far, so those that lost to a leader come
back if that leader turns out to miss a limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from runner.config.expand import Expansion
from runner.job.context import OUT_OF_TIME
from runner.machine.processes.interrupts import uninterrupted
from runner.results.report import Report
from runner.results.stats.standings import Standings
from runner.results.verdicts.race import QUALITY, Decision, Outcome, Placing, brief_misses, complexity, quality_misses
from runner.results.verdicts.recommend import Limits, Miss, misses_of
from runner.results.verdicts.work import SAME
from runner.runs.race.candidates import BATCH_SIZE, Candidate, Field
from runner.runs.race.entrant import Entrant, VariantCheck
from runner.runs.race.track import Track
from runner.runs.sweep.running import RunningSweep
from runner.status import MEASURED, Status
from runner.views.candidates import why_dropped

_OPENING_TURNS, _FEWEST_TURNS = 2, 4
# Many comparisons are made, so a candidate has lost only if it is this many standard errors behind.
_SURE = 2.6
# One burst of noise can spoil half of two rounds. So after that few, it must be behind by this factor too.
_EARLY = 0.85
# Of candidates that cannot be told apart, the simpler one is chosen if it seems at most this much slower.
_SIMPLER = 0.03
# The close ones are each timed in this many processes, if one starts within these seconds.
_PROCESSES, _QUICK_START_S = 3, 2.0


@dataclass(frozen=True)
class Budget:
    """Readings of time.monotonic."""

    start: float
    end: float

    def until(self, share: float) -> float:
        return self.start + share * (self.end - self.start)


class Race:
    def __init__(self, field: Field, limits: Limits, sweep: RunningSweep, budget: Budget) -> None:
        self._field, self._limits, self._sweep, self._budget = field, limits, sweep, budget
        self._checks: dict[str, VariantCheck] = {}
        self._rescued: set[str] = set()
        self.entrants: list[Entrant] = []
        self._track, self._standings = Track(sweep, self.entrants), Standings([])
        self._ran_out = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Whatever has happened, each entrant that was timed has its row."""
        with uninterrupted():
            self.stop_all()
            for entrant in self.entrants:
                if entrant.run:
                    entrant.save(entrant.report.race.get("dropped"))
                entrant.close()

    def qualify(self, share: float) -> None:
        """Races until the best candidate is known, or until this share of the budget has passed."""
        self._sweep.resources.deadline = self._budget.until(0.75 * share)
        if not self.entrants:
            self._enter(self._field.candidates)
        self._sweep.resources.deadline = self._budget.until(share)
        while not self._sweep.resources.is_out_of_time and self._step():
            pass
        self._ran_out |= self._sweep.resources.is_out_of_time
        self.stop_all()

    def decide(self) -> tuple[Decision, Entrant | None]:
        """If the winner misses a limit when it is measured afresh, the race goes on without it."""
        while True:
            self.qualify(0.65)
            self._sweep.resources.deadline = self._budget.until(0.9)
            if (best := self.choice() or self.nearest()) is None or best.final:
                return self.conclude(best), best
            best.final = self._measure_afresh(best)
            if best.final is None or best.final.disturbed or not self._is_out(best):
                return self.conclude(best), best

    def fitting(self) -> list[Entrant]:
        """Those that miss no limit so far, fastest first."""
        return sorted((own for own in self._timed() if not self._is_out(own)), key=self._standings.speed, reverse=True)

    def choice(self) -> Entrant | None:
        if not (fitting := self.fitting()):
            return None
        ratios = {own: self._standings.ratio(own, fitting[0]) for own in fitting}
        tied = [own for own, ratio in ratios.items() if ratio.high >= 1 and ratio.value >= 1 - _SIMPLER]
        # One that has been measured afresh stays the choice, so that no luckier figure can replace its own.
        return min(tied, key=lambda own: (own.final is None, complexity(own.report)))

    def nearest(self) -> Entrant | None:
        working = [own for own in self._timed() if self.misses(own) and self._evidence(own).status == Status.OK]
        return min(working, key=lambda own: sum(miss.distance for miss in self.misses(own)), default=None)

    def speed(self, entrant: Entrant) -> float:
        return self._standings.speed(entrant)

    def misses(self, entrant: Entrant) -> list[Miss]:
        if entrant.final and entrant.final.status in MEASURED:
            return list(misses_of(entrant.final.row, self._limits))
        of_quality = quality_misses(self._best_checked(entrant), self._limits)
        return [*brief_misses(entrant.report, entrant.seconds, self._limits), *of_quality]

    def known_answers(self, entrant: Entrant, job: str) -> None:
        """Spares `job` the check that this very entrant has just had."""
        known = self._checks.get(entrant.candidate.check_key)
        if known and known.is_whole and known.job == entrant.report.job and known.checked.answers:
            self._sweep.resources.checked[job] = known.checked.answers

    def checked_in_batches(self, entrant: Entrant, batch_size: int) -> Entrant:
        """Its twin with this batch size, checked on every example."""
        twin = entrant.candidate.changed({BATCH_SIZE: batch_size})
        if not self._sharing_a_check_with(twin):
            self._sweep.progress.expect(1)
            self._enter([twin])
            self._check_in_full(self.entrants[-1])
            self.stop_all()
        return self._sharing_a_check_with(twin)[0]

    def stop_all(self) -> None:
        for entrant in self.entrants:
            entrant.stop()

    def conclude(self, best: Entrant | None) -> Decision:
        """Gives each row the reason why it was dropped."""
        placings = [self._placing(own, best) for own in self.entrants]
        for entrant, placing in zip(self.entrants, placings, strict=True):
            entrant.save(why_dropped(placing))
            if entrant.final and placing.outcome != Outcome.CHOSEN:
                note_dropped(self._sweep, entrant.final, why_dropped(placing))
        if best is None:
            return Decision(self._limits, placings, out_of_time=self._ran_out)
        return Decision(
            self._limits, placings, self._evidence(best), self.misses(best), best.final is not None, self._ran_out
        )

    def _enter(self, candidates: Sequence[Candidate]) -> None:
        brief = [own.brief() for own in candidates]
        batch = Expansion([own.config for own in brief], [own.hydra for own in brief])
        jobs = self._sweep.add(batch, [own.name for own in candidates])
        new = [Entrant(own, job, self._sweep, self._checks) for own, job in zip(candidates, jobs, strict=True)]
        self.entrants += new
        self._update()
        for entrant in new:
            was_done = bool(entrant.laps or entrant.has_failed)
            while len(entrant.laps) < _OPENING_TURNS and not (
                entrant.has_failed or self._sweep.resources.is_out_of_time
            ):
                self._track.take_turn([entrant, *[own for own in self.fitting() if own is not entrant and own.run][:1]])
                self._update()
            if not entrant.laps and not entrant.has_failed and entrant.run is None:
                entrant.report = replace(entrant.report, error=OUT_OF_TIME)
            self._ran_out |= entrant.report.status == Status.INCOMPLETE
            if entrant.report.status != Status.INCOMPLETE:
                self._announce(entrant, was_done)
            self._rest_the_losers()

    def _announce(self, entrant: Entrant, was_done: bool) -> None:
        leader = next(iter(self.fitting()), None)
        note = " (done before)" if was_done else ""
        if leader is entrant:
            note += "; it leads"
        elif entrant.laps and not entrant.has_failed:
            note += f"; {why_dropped(self._placing(entrant, leader))}"
        self._sweep.progress.end(entrant.job.label, entrant.report, note)

    def _step(self) -> bool:
        """False once nothing is left to find out."""
        fitting = self.fitting()
        if fitting and self._needs_a_full_check(fitting[0]):
            self._check_in_full(fitting[0])
        elif failed := self._worth_rescuing(fitting):
            self._rescued.add(failed.candidate.variant)
            if candidates := self._field.rescues(failed.candidate):
                self._sweep.progress.say(f"{failed.job.label} changes too many answers. Trying to rescue it.")
                self._sweep.progress.expect(len(candidates))
                self._enter(candidates)
        elif unsettled := self._unsettled():
            for entrant in unsettled:
                self._renew_process(entrant)
            self._track.take_turn(list(dict.fromkeys([fitting[0], *unsettled])))
        elif (choice := self.choice()) and self._needs_a_full_check(choice):
            self._check_in_full(choice)
        else:
            return False
        self._update()
        self._rest_the_losers()
        if (now := self.fitting()) and now[0].candidate.variant not in [own.candidate.variant for own in fitting[:1]]:
            self._sweep.progress.say(f"Leading: {now[0].job.label}")
        return True

    def _contenders(self) -> list[Entrant]:
        fitting = self.fitting()
        least = {own: _EARLY if len(own.laps) < _FEWEST_TURNS else 1 for own in fitting}
        return [own for own in fitting if self._standings.ratio(own, fitting[0], _SURE).high >= least[own]]

    def _unsettled(self) -> list[Entrant]:
        """Those that are close, and have not had their time. A lone leader needs enough calls to show its p95."""
        if len(contenders := self._contenders()) == 1:
            return [
                own
                for own in contenders
                if self._limits.max_p95_ms and len(own.laps) < 2 * _FEWEST_TURNS and sum(own.seconds) < 1
            ]
        return [
            own
            for own in contenders
            if len(own.laps) < _FEWEST_TURNS or sum(own.seconds) < own.candidate.config.scenario.duration
        ]

    def _renew_process(self, entrant: Entrant) -> None:
        """Two processes of one model differ for as long as they live."""
        if (
            entrant.model
            and entrant.model.start_s < _QUICK_START_S
            and (duration := entrant.candidate.config.scenario.duration)
        ):
            pair = entrant.laps[-1].round.pair
            if sum(sum(lap.round.seconds) for lap in entrant.laps if lap.round.pair == pair) > duration / _PROCESSES:
                entrant.stop()

    def _needs_a_full_check(self, entrant: Entrant) -> bool:
        """Without a limit on quality, or where its answers are the reference's, the winner's own check is enough."""
        checked, limits = self._best_checked(entrant), self._limits
        has_limit = limits.min_agreement is not None or limits.max_accuracy_drop is not None
        return has_limit and not checked.race.get("checked_all") and (checked.row["relative_error"] or 0) > SAME

    def _check_in_full(self, entrant: Entrant) -> None:
        if entrant.run is None:
            self._track.take_turn([entrant])
        with self._track.working_on(entrant):
            if entrant.model and not entrant.has_failed:
                self._sweep.progress.begin(entrant.job.label)
                entrant.check_in_full()
        for other in self._sharing_a_check_with(entrant.candidate):
            other.refresh()

    def _sharing_a_check_with(self, candidate: Candidate) -> list[Entrant]:
        return [entrant for entrant in self.entrants if entrant.candidate.check_key == candidate.check_key]

    def _worth_rescuing(self, fitting: list[Entrant]) -> Entrant | None:
        """An int8 variant that is kept out by its answers alone, and is faster than any that is left."""
        for own in sorted(self._timed(), key=self._standings.speed, reverse=True):
            if own in fitting:
                return None
            misses, options = self.misses(own), own.candidate.config.backend
            spoilt = (misses or self._evidence(own).status == Status.MISMATCH) and all(
                miss.what in QUALITY for miss in misses
            )
            ahead = not fitting or self._standings.ratio(own, fitting[0]).low > 1
            if (
                spoilt
                and ahead
                and options.quantization.startswith("int8")
                and own.candidate.variant not in self._rescued
            ):
                return own
        return None

    def _measure_afresh(self, entrant: Entrant) -> Report | None:
        """None if time ran out."""
        if self._sweep.resources.is_out_of_time:
            return None
        self._sweep.progress.expect(1)
        [job] = self._sweep.add(entrant.candidate.as_sweep(), [f"{entrant.job.label}, afresh"])
        self.known_answers(entrant, job.folder.path.name)
        [report] = self._sweep.run_here([job])
        self._ran_out |= report.status == Status.INCOMPLETE
        if report.race.get("dropped"):
            note_dropped(self._sweep, report, None)
        return None if report.status == Status.INCOMPLETE else report

    def _update(self) -> None:
        self._standings = Standings([lap for entrant in self.entrants for lap in entrant.laps])
        self._sweep.progress.leader = next((own.job.label for own in self.fitting()), "")

    def _rest_the_losers(self) -> None:
        """Their rows are saved now, in case the race is killed."""
        contenders, leader = self._contenders(), next(iter(self.fitting()), None)
        for entrant in self.entrants:
            is_new = entrant.run is not None and not entrant.report.race.get("dropped")
            if entrant not in contenders and (entrant.is_loaded or is_new):
                entrant.stop()
                entrant.save(why_dropped(self._placing(entrant, leader)))
                self._sweep.summary.update()

    def _timed(self) -> list[Entrant]:
        return [own for own in self.entrants if own.laps and not own.has_failed]

    def _is_out(self, entrant: Entrant) -> bool:
        reports = (self._evidence(entrant), self._best_checked(entrant))
        simulated = entrant.report.row["quantization_method"] == "simulated"
        return simulated or any(own.status != Status.OK for own in reports) or bool(self.misses(entrant))

    def _evidence(self, entrant: Entrant) -> Report:
        return entrant.final or entrant.report

    def _best_checked(self, entrant: Entrant) -> Report:
        """Of the reports on the same answers, the one that rests on the most examples."""
        alike = [other for other in self._timed() if other.candidate.check_key == entrant.candidate.check_key]
        finals = [
            replace(own.final, race={"checked_all": True})
            for own in alike
            if own.final and own.final.status in MEASURED
        ]
        reports = [entrant.report, *(own.report for own in alike), *finals]
        return max(reports, key=lambda own: (bool(own.race.get("checked_all")), own.row["examples"] or 0))

    def _placing(self, entrant: Entrant, best: Entrant | None) -> Placing:
        report = self._evidence(entrant)
        if entrant not in self._timed() or report.status not in MEASURED:
            return Placing(report, Outcome.UNTIMED)
        speed = self._standings.ratio(entrant, best) if best else None
        if self._is_out(entrant):
            return Placing(report, Outcome.MISSES, speed, self.misses(entrant))
        outcome = Outcome.CHOSEN if entrant is best else Outcome.SLOWER if speed and speed.high < 1 else Outcome.TIED
        return Placing(report, outcome, speed)


def note_dropped(sweep: RunningSweep, report: Report, reason: str | None) -> None:
    """For a job that ran on its own."""
    job = next(own for own in sweep.jobs if own.folder.path.name == report.job)
    if report.race.get("dropped") != reason:
        job.folder.save(replace(report, race={"dropped": reason} if reason else {}))
