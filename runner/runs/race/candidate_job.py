"""One candidate in a race: an ordinary job, whose rounds and check happen when the race asks for them."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from runner.errors import JobError
from runner.job.check import check
from runner.job.context import Context
from runner.job.job import Job, resolve
from runner.job.measure import summarise
from runner.job.model_process import ModelProcess
from runner.job.results import Checked
from runner.job.run import JobRun, start_report
from runner.machine.clock import ROUND_S, RoundPlan
from runner.models.data.survey import survey
from runner.results.report import Report, read_samples
from runner.results.row import Row, make_row
from runner.results.sections import RaceSection, Result
from runner.results.stats.disturbance import is_disturbed, is_stolen
from runner.results.stats.relative_speeds import TimedRound
from runner.results.stats.samples import Samples, all_seconds
from runner.runs.race.candidate import Candidate
from runner.runs.sweep.plan import PlannedJob
from runner.runs.sweep.running import RunningSweep
from runner.schema.examples import ExampleCounts
from runner.status import MEASURED, Stage

# A candidate is first checked on this many examples, or this many prompts.
_SAMPLE, _PROMPTS = 64, 4
# In a pipeline, on this many texts, or images or recordings.
_TEXTS, _MEDIA = 128, 16
# How often a round is timed while other processes disturb it.
_TRIES = 3
# A close candidate is timed in this many processes, if one starts within these seconds.
_PROCESSES, _QUICK_START_S = 3, 2.0


@dataclass(frozen=True)
class SharedCheck:
    """Candidates that differ only in their threads give the same answers, so one of them is checked for all."""

    job: str
    checked: Checked
    examples: ExampleCounts | None
    is_whole: bool


class CandidateJob:
    def __init__(
        self, candidate: Candidate, job: PlannedJob, sweep: RunningSweep, checks: dict[str, SharedCheck]
    ) -> None:
        """All jobs of a race share `checks`, which is by `Candidate.check_key`."""
        self.candidate, self.job, self._sweep, self._checks = candidate, job, sweep, checks
        self.run: JobRun | None = None
        self.model: ModelProcess | None = None
        self.is_loaded = False
        self.row = make_row(job.done or job.folder.report() or Report(job.folder.path.name, {}))
        # Of the job that measured it in full, once it has won.
        self.final: Row | None = None
        # It could not run, in a way that another try would repeat.
        self.has_failed = job.done is not None and job.done.status not in MEASURED
        # Also those from before the race was resumed, which come first.
        self.rounds: list[TimedRound] = []
        turns = self.row.report.race.get("turns", [])
        if job.done and (stored := read_samples(job.done)) and len(stored.job) == len(turns):
            for turn, timed in zip(turns, stored.job, strict=True):
                self.rounds.append(TimedRound(self, turn, candidate.batch_size, timed))
        self._stored_rounds, self._process = len(self.rounds), 0

    @property
    def has_started(self) -> bool:
        """In this run of the command."""
        return self.run is not None

    @property
    def seconds(self) -> list[float]:
        return all_seconds([timed.round for timed in self.rounds])

    def load(self, fault: JobError | None = None) -> None:
        """`fault` is what building this variant has raised for another candidate."""
        if self.model:
            self.model.restart()
            self._process += 1
        else:
            self._start(fault)
        self.is_loaded = True

    def take_turn(self, turn: str, processes: int) -> None:
        """`processes` is how many the race has loaded."""
        assert self.run is not None and self.model is not None
        self.run.monitor.expect(processes)
        plan = RoundPlan(1, min(ROUND_S, self.candidate.config.scenario.duration / 20), len(self.seconds))
        for _ in range(1 if self.candidate.config.hardware.isolation == "off" else _TRIES):
            timed = self.model.run_round(plan)
            if not (is_disturbed(timed) or is_stolen(timed)):
                break
        self.rounds.append(TimedRound(self, turn, self.candidate.batch_size, replace(timed, pair=self._process)))
        self.run.monitor.between_rounds()

    def renew_process(self) -> None:
        """Two processes of one model differ for as long as they live, so none gets all of a candidate's time."""
        duration = self.candidate.config.scenario.duration
        if self.model and self.model.start_s < _QUICK_START_S and duration:
            latest = [timed.round for timed in self.rounds if timed.round.pair == self._process]
            if sum(all_seconds(latest)) > duration / _PROCESSES:
                self.stop()

    def check_in_full(self) -> None:
        """On every example, in a new process: an engine must know of all its prompts before it loads."""
        assert self.run is not None
        self.stop()
        context, sampled = self.run.context, self.run.context.job
        context.job = replace(sampled, used_examples=self._whole.used_examples, check=True)
        try:
            with contextlib.closing(JobRun(context, self.row.report).load()) as model:
                self._check(model, is_whole=True)
        finally:
            context.job = sampled

    def pause(self) -> None:
        if self.run:
            self.run.context.pause_last()

    def stop(self) -> None:
        if self.model:
            self.model.stop()
        self.is_loaded = False

    def refresh(self) -> None:
        """Brings `row` up to date with its rounds, and with the check that it shares."""
        rounds = self.rounds[self._stored_rounds :]
        if self.run is None or self.model is None or self.has_failed or not rounds:
            return
        samples, shared = Samples([timed.round for timed in rounds]), self._checks[self.candidate.check_key]
        so_far = summarise(samples, self.model.ranks, self._usage, self.run.monitor)
        self.run.results = replace(self.run.results, measured=so_far, checked=shared.checked)
        report = self.run.report()
        race = RaceSection(turns=[timed.turn for timed in rounds], checked_with=shared.job, checked_all=shared.is_whole)
        model = report.model.copy()
        if shared.examples:
            model["examples"] = shared.examples
        self.row = make_row(replace(report, model=model, race=race))

    def fail(self, error: BaseException) -> None:
        self.stop()
        self.has_failed = True
        if self.run:
            self.row = make_row(self.run.report(error))

    def save(self, result: Result | None) -> None:
        """The figures of a stored report stay as they are. How it fared depends on today's limits."""
        before = self.row.report
        report = with_result(before, result) if result else before
        if self.run and (self.rounds[self._stored_rounds :] or self.has_failed):
            self.run.save(report)
        elif self.run is None and report.race != before.race:
            self.job.folder.save(report)
        self.row = replace(self.row, report=report)

    def close(self) -> None:
        self.stop()
        if self.run:
            self.save(None)
            self.run.context.held.close()
            self._sweep.hooks.job_ends(self.job, self.row.report)

    def _start(self, fault: JobError | None) -> None:
        sweep = self._sweep
        if self.job.done:  # A result is never added to, so these rounds get a folder of their own.
            [self.job] = sweep.add(self.candidate.brief().changed({"rerun": True}).as_sweep(), [self.job.label])
        self._whole = resolve(self.job.config)
        is_first, size = self.candidate.check_key not in self._checks, _sample_size(self._whole)
        job = replace(self._whole, used_examples=size, check=is_first)
        context = Context(job, sweep.resources, self.job.folder, sweep.progress)
        context.held.enter_context(self.job.folder.claim(wait=True))
        sweep.hooks.job_starts(self.job)
        self.run = JobRun(context, start_report(self.job.config, self.job.folder))
        if fault:
            raise fault
        self.model = self.run.load()
        # It has met each of its batches by now. A check would add the reference's answers to its peak.
        self._usage = self.model.usage
        if is_first:
            self._check(self.model, is_whole=size == self._whole.used_examples)
        context.enter(Stage.RUN)
        self.run.monitor.before_timing()

    def _check(self, model: ModelProcess, *, is_whole: bool) -> None:
        assert self.run is not None
        checked = check(self.run.context, model, None)
        # Other batch sizes need other amounts of a GPU's memory.
        inspections = []
        for inspection in checked.inspections:
            details = {key: value for key, value in inspection.details.items() if not key.startswith("device_")}
            inspections.append(replace(inspection, details=details))
        self._checks[self.candidate.check_key] = SharedCheck(
            self.job.folder.path.name,
            replace(checked, inspections=inspections),
            model.prepared.entry.facts.examples,
            is_whole,
        )


def with_result(report: Report, result: Result) -> Report:
    race = report.race.copy()
    race.pop("dropped", None)
    race["result"] = result
    return replace(report, race=race)


def _sample_size(job: Job) -> int | None:
    """Enough for the batches that are timed. If that is all of the job's examples, both share their right answers."""
    if (examples := job.original.spec.examples) is None:
        return None
    found, size = survey(Path(examples["path"]), job.columns), job.scenario.input_shapes.batch_size
    wanted = max(_PROMPTS, 2 * size) if job.scenario.kind == "generation" else max(_SAMPLE, 32 * size)
    if job.scenario.kind == "pipeline":
        # The same for all usual batch sizes, whose speeds could not be compared on texts of other lengths.
        wanted = max(_MEDIA if found.has_media else _TEXTS, size)
    count = job.used_examples or min(found.count, examples["max_examples"] or found.count)
    return wanted if wanted < count else job.used_examples
