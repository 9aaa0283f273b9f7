"""With --rate: the variants that lead the race are tried under load, briefly, and the best is measured in full."""

from collections.abc import Callable
from dataclasses import replace

from runner.results.limits import Limits
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.verdicts.recommend import size_a_service
from runner.results.verdicts.verdict import Subject, Verdict
from runner.runs.race.bench import Bench
from runner.runs.race.candidate import Candidate
from runner.runs.race.candidate_job import CandidateJob
from runner.runs.race.race import Race

# A variant goes on if the leader is at most this many times as fast. Engines differ most in how well they batch.
_BEHIND = {"inference": 1.3, "generation": 2.0}
_MOST_VARIANTS = 3
# The share of a load test's time that a brief one gets.
_BRIEF = 0.25


class LoadRace:
    def __init__(
        self, race: Race, under_load: Callable[[Candidate], list[Candidate]], limits: Limits, bench: Bench
    ) -> None:
        """`under_load` gives the replicas and batching to try a variant with."""
        self._race, self._under_load, self._limits, self._bench = race, under_load, limits, bench
        # The latest row of each candidate, and the job of the race that it came from.
        self._rows: dict[Candidate, Row] = {}
        self._origins: dict[Candidate, CandidateJob] = {}
        self._confirmed: set[Candidate] = set()

    def decide(self) -> tuple[Verdict, CandidateJob | None]:
        """Also returns the job whose files the chosen one ran."""
        self._race.qualify(0.4)
        self._race.settle()
        raced = self._race.conclude(leader := self._race.standings.best())
        if leader is None or raced.misses:
            return replace(raced, limits=self._limits, confirmed=True), None
        self._bench.allow(0.7)
        for job in self._finalists(leader):
            best, candidates = self._best(), self._under_load(job.candidate)
            # Later variants get only the replicas and batching that suited the first, if they can have those.
            alike = [candidate for candidate in candidates if best and _shape(candidate) == _shape(best)]
            for candidate in alike or candidates:
                self._origins[candidate] = job
                self._try_briefly(candidate)
        self._bench.allow(0.9)
        while (best := self._best()) and best not in self._confirmed and (row := self._measure_in_full(best)):
            self._rows[best] = row
            self._confirmed.add(best)
            if row.disturbed or self._judge([row]).choice:
                break
        return self._conclude(best, raced), self._origins[best] if best else None

    def _finalists(self, leader: CandidateJob) -> list[CandidateJob]:
        speed = self._race.standings.speeds.speed
        least = speed(leader) / _BEHIND[leader.candidate.config.scenario.kind]
        variants: dict[str, CandidateJob] = {}
        for job in (leader, *self._race.standings.fitting()):
            if speed(job) >= least:
                variants.setdefault(job.candidate.variant, job)
        fastest = list(variants.values())[:_MOST_VARIANTS]
        return [job for job in fastest if job is leader or self._race.fits_in_full(job)]

    def _try_briefly(self, candidate: Candidate) -> None:
        scenario = candidate.config.scenario
        brief = candidate.changed(
            {
                "scenario.duration": _BRIEF * scenario.duration,
                "scenario.max_duration": _BRIEF * scenario.max_duration,
                "save_model": False,
                "profile": None,
            }
        )
        if row := self._bench.measure(brief, candidate.name, self._origins[candidate]):
            self._rows[candidate] = row
            if best := self._best():
                self._bench.progress.lead(best.name)

    def _measure_in_full(self, candidate: Candidate) -> Row | None:
        config, checked = candidate.config, self._origins[candidate]
        most = getattr(config.scenario, "max_batch_size", 1)
        # What is shipped answers in batches, and those may change its answers.
        if most > 1 and config.inputs and checked.candidate.config.scenario.kind == "inference":
            checked = self._race.checked_in_batches(checked, most)
        # A warm-up more makes this another job than the brief one, even if no time at all was asked for.
        full = candidate.changed({"scenario.warmup_runs": config.scenario.warmup_runs + 1})
        return self._bench.measure(full, f"{candidate.name}, in full", checked)

    def _judge(self, rows: list[Row]) -> Verdict:
        return size_a_service(Subject.of(rows[0]), rows, self._limits)

    def _best(self) -> Candidate | None:
        best = self._judge(list(self._rows.values())).best if self._rows else None
        return next((candidate for candidate, row in self._rows.items() if row is best), None)

    def _conclude(self, best: Candidate | None, raced: Verdict) -> Verdict:
        # A variant that went on is judged under load, and one that did not has lost.
        went_on = {job.row.job for job in self._origins.values()}
        results = {row: result for row, result in raced.results.items() if row.job not in went_on}
        for row, result in results.items():
            if result.outcome in (Outcome.CHOSEN, Outcome.TIED):
                results[row] = replace(result, outcome=Outcome.SLOWER)
        verdict = replace(raced, limits=self._limits, results=results, best=None)
        if rows := list(self._rows.values()):
            chosen = self._rows[best] if best else None
            verdict = size_a_service(Subject.of(chosen or rows[0]), rows, self._limits, chosen)
            verdict = replace(verdict, results={**verdict.results, **results})
        out_of_time = raced.out_of_time or self._bench.is_out_of_time
        return replace(verdict, raced=True, confirmed=best is None or best in self._confirmed, out_of_time=out_of_time)


def _shape(candidate: Candidate) -> object:
    return candidate.config.scenario, candidate.config.hardware
