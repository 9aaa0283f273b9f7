"""With --rate: the variants that lead the race are tried under load, briefly, and the best is measured afresh."""

from dataclasses import replace

from runner.results.report import Report
from runner.results.table import build_table
from runner.results.verdicts.race import Decision, Outcome, Placing
from runner.results.verdicts.recommend import Limits, Recommendation, misses_of, recommend
from runner.runs.race.candidates import Candidate, Field
from runner.runs.race.entrant import Entrant
from runner.runs.race.race import Budget, Race, note_dropped
from runner.runs.sweep.running import RunningSweep
from runner.status import Status
from runner.views.candidates import why_dropped

# A variant goes on if the leader is at most this many times as fast. Engines differ most in how well they batch.
_BEHIND = {"inference": 1.3, "generation": 2.0}
_MOST_VARIANTS = 3
# The share of a load test's time that a brief one gets.
_BRIEF = 0.25


class LoadRace:
    def __init__(self, race: Race, field: Field, limits: Limits, sweep: RunningSweep, budget: Budget) -> None:
        self._race, self._field, self._limits, self._sweep, self._budget = race, field, limits, sweep, budget
        # The latest report of each candidate, and the entrant that it came from.
        self._reports: dict[Candidate, Report] = {}
        self._entrants: dict[Candidate, Entrant] = {}
        self._confirmed: set[Candidate] = set()

    def decide(self) -> tuple[Decision, Entrant | None]:
        """Also returns the entrant whose files the chosen job ran."""
        race, resources = self._race, self._sweep.resources
        race.qualify(0.4)
        raced = race.conclude(leader := race.choice() or race.nearest())
        if leader is None or raced.misses:
            return replace(raced, limits=self._limits, confirmed=True), None
        resources.deadline = self._budget.until(0.7)
        for entrant in self._finalists(leader):
            best = self._best()
            for candidate in self._field.under_load(entrant.candidate):
                # Later variants get only the replicas and batching that suited the first.
                if best is None or _shape(candidate) == _shape(best):
                    self._entrants[candidate] = entrant
                    self._run(candidate, brief=True)
        resources.deadline = self._budget.until(0.9)
        while (best := self._best()) and best not in self._confirmed and self._run(best, brief=False):
            self._confirmed.add(best)
            if self._reports[best].disturbed or self._advice([self._reports[best]]).choice:
                break
        return self._conclude(best, raced), self._entrants[best] if best else None

    def _finalists(self, leader: Entrant) -> list[Entrant]:
        least = self._race.speed(leader) / _BEHIND[leader.candidate.config.scenario.kind]
        variants: dict[str, Entrant] = {}
        for entrant in (leader, *self._race.fitting()):
            if self._race.speed(entrant) >= least:
                variants.setdefault(entrant.candidate.variant, entrant)
        return list(variants.values())[:_MOST_VARIANTS]

    def _run(self, candidate: Candidate, *, brief: bool) -> bool:
        """False if time ran out."""
        if self._sweep.resources.is_out_of_time:
            return False
        scenario = candidate.config.scenario
        label = candidate.name if brief else f"{candidate.name}, afresh"
        shorter = {
            "scenario.duration": _BRIEF * scenario.duration,
            "scenario.max_duration": _BRIEF * scenario.max_duration,
        }
        # A warm-up more makes the second job another one, even if no time at all was asked for.
        settings = (
            shorter | {"save_model": False, "profile": None}
            if brief
            else {"scenario.warmup_runs": scenario.warmup_runs + 1}
        )
        self._sweep.progress.expect(1)
        [job] = self._sweep.add(candidate.changed(settings).as_sweep(), [label])
        checked, most = self._entrants[candidate], getattr(scenario, "max_batch_size", 1)
        # What is shipped answers in batches, and those may change its answers.
        if (
            most > 1
            and candidate.config.inputs
            and checked.candidate.config.scenario.kind == "inference"
            and not (brief or job.done)
        ):
            checked = self._race.checked_in_batches(checked, most)
        self._race.known_answers(checked, job.folder.path.name)
        [report] = self._sweep.run_here([job])
        if report.status != Status.INCOMPLETE:
            self._reports[candidate] = report
        return report.status != Status.INCOMPLETE

    def _advice(self, reports: list[Report]) -> Recommendation:
        return recommend(build_table(reports), self._limits)[0]

    def _best(self) -> Candidate | None:
        best = self._advice(list(self._reports.values())).best if self._reports else None
        return next((candidate for candidate, report in self._reports.items() if report is best), None)

    def _conclude(self, best: Candidate | None, raced: Decision) -> Decision:
        out_of_time = raced.out_of_time or self._sweep.resources.is_out_of_time
        # A variant that went on is judged under load.
        placings = [
            replace(own, outcome=Outcome.SLOWER) if own.outcome == Outcome.TIED else own for own in raced.placings
        ]
        went_on = {entrant.report.job for entrant in self._entrants.values()}
        placings = [own for own in placings if own.report.job not in went_on]
        if best is None:
            failed = [Placing(report, Outcome.UNTIMED) for report in self._reports.values()]
            return Decision(self._limits, [*failed, *placings], out_of_time=out_of_time)
        chosen, advice = self._reports[best], self._advice(list(self._reports.values()))
        own_advice = self._advice([chosen])
        level = {advice.best, *(place.report for place in advice.tied)}
        for report in self._reports.values():
            misses = list(misses_of(report.row, self._limits, sizing)) if (sizing := advice.sizes.get(report)) else []
            outcome = Outcome.CHOSEN if report is chosen else Outcome.TIED if report in level else Outcome.SLOWER
            placings.append(
                Placing(report, Outcome.MISSES if misses else outcome if sizing else Outcome.UNTIMED, None, misses)
            )
            note_dropped(self._sweep, report, why_dropped(placings[-1]))
        sizing = own_advice.sizes.get(chosen)
        return Decision(self._limits, placings, chosen, own_advice.misses, best in self._confirmed, out_of_time, sizing)


def _shape(candidate: Candidate) -> object:
    return candidate.config.scenario, candidate.config.hardware
