"""One candidate in a race: an ordinary job, whose rounds and check happen when the race asks for them."""

import contextlib
from dataclasses import dataclass, replace

from runner.errors import JobError
from runner.job.check import check
from runner.job.context import Context
from runner.job.job import Job, resolve
from runner.job.model_process import ModelProcess
from runner.job.prepare import prepare
from runner.job.results import Checked, Measured
from runner.job.run import JobRun, start_report
from runner.machine.clock import ROUND_S, RoundPlan
from runner.results.report import Report, read_samples
from runner.results.sections import RaceSection
from runner.results.stats.disturbance import has_disturbed_rounds, is_disturbed, is_stolen
from runner.results.stats.samples import Round, Samples, all_seconds
from runner.results.stats.standings import Lap
from runner.runs.race.candidates import Candidate
from runner.runs.sweep.plan import PlannedJob
from runner.runs.sweep.running import RunningSweep
from runner.schema.examples import ExampleCounts
from runner.status import MEASURED, Stage

# A candidate is first checked on this many examples, or this many prompts.
_SAMPLE, _PROMPTS = 64, 2
_TRIES = 3


@dataclass(frozen=True)
class VariantCheck:
    job: str
    checked: Checked
    examples: ExampleCounts | None
    is_whole: bool


class Entrant:
    def __init__(
        self, candidate: Candidate, job: PlannedJob, sweep: RunningSweep, checks: dict[str, VariantCheck]
    ) -> None:
        """All entrants share `checks`, which is by `Candidate.check_key`."""
        self.candidate, self.job, self._sweep, self._checks = candidate, job, sweep, checks
        self.run: JobRun | None = None
        self.model: ModelProcess | None = None
        self.is_loaded = False
        # Also those from before the race was resumed.
        self.laps: list[Lap] = []
        self._samples, self._turns, self._process = Samples(), list[str](), 0
        # The job that measured it afresh.
        self.final: Report | None = None
        self.report = job.done or job.folder.report() or Report(job.folder.path.name, {})
        turns = self.report.race.get("turns", [])
        if job.done and (stored := read_samples(job.done)) and len(stored.job) == len(turns):
            self.laps = [
                Lap(self, turn, candidate.batch_size, own) for turn, own in zip(turns, stored.job, strict=True)
            ]
        # It could not run, in a way that another try would repeat.
        self.has_failed = job.done is not None and job.done.status not in MEASURED

    @property
    def seconds(self) -> list[float]:
        return all_seconds([lap.round for lap in self.laps])

    def load(self, fault: JobError | None = None) -> None:
        """`fault` is what building this variant has raised for another entrant."""
        if self.model:
            self.model.restart()
            self._process += 1
        else:
            self._start(fault)
        self.is_loaded = True

    def take_turn(self, turn: str, processes: int) -> None:
        """`processes` is how many the race has loaded."""
        assert self.run is not None and self.model is not None
        monitor, job, timed = self.run.monitor, self.run.context.job, Round([])
        monitor.expect(processes)
        plan = RoundPlan(1, min(ROUND_S, self.candidate.config.scenario.duration / 20), len(self.seconds))
        for _ in range(1 if job.hardware.isolation == "off" else _TRIES):
            timed = replace(self.model.run_round(plan), pair=self._process)
            if not (is_disturbed(timed) or is_stolen(timed)):
                break
        self._samples.job.append(timed)
        self._turns.append(turn)
        self.laps.append(Lap(self, turn, self.candidate.batch_size, timed))
        monitor.between_rounds()

    def check_in_full(self) -> None:
        """On every example, in a new process: an engine must know of all its prompts before it loads."""
        assert self.run is not None and self.model is not None
        self.stop()
        context, sample = self.run.context, self.run.context.job
        context.job = replace(sample, used_examples=self._whole.used_examples, check=True)
        try:
            prepared = prepare(context, self.model.prepared.placement, context.job.original)
            with contextlib.closing(ModelProcess(context, prepared, self.model.built)) as model:
                self._check(model, is_whole=True)
        finally:
            context.job = sample

    def pause(self) -> None:
        if self.run:
            self.run.context.pause_last()

    def stop(self) -> None:
        if self.model:
            self.model.close()
        self.is_loaded = False

    def refresh(self) -> None:
        """Brings `report` up to date with its rounds, and with the check that it shares."""
        if self.run is None or self.model is None or self.has_failed or not self._turns:
            return
        machine, warnings = self.run.monitor.so_far()
        samples = replace(self._samples, level_bytes=self._usage.level_bytes, peak_bytes=self._usage.peak_bytes)
        disturbed = self.run.monitor.saw_other_load and has_disturbed_rounds(samples)
        measured = Measured(samples, self.model.ranks, self._usage.device_bytes, machine, warnings, disturbed)
        shared = self._checks[self.candidate.check_key]
        self.run.results = replace(self.run.results, measured=measured, checked=shared.checked)
        report = self.run.report()
        race = RaceSection(turns=list(self._turns), checked_with=shared.job, checked_all=shared.is_whole)
        model = report.model.copy()
        if shared.examples:
            model["examples"] = shared.examples
        self.report = replace(report, model=model, race=race)

    def fail(self, error: BaseException) -> None:
        self.stop()
        self.has_failed = True
        if self.run:
            self.report = self.run.report(error)

    def save(self, dropped: str | None) -> None:
        """The figures of a stored report stay as they are. Why it was dropped depends on today's limits."""
        report = replace(self.report, race={**self.report.race, "dropped": dropped})
        if self.run and (self._turns or self.has_failed):
            self.run.save(report)
        elif self.run is None and report.race != self.report.race:
            self.job.folder.save(report)
        self.report = report

    def close(self) -> None:
        if self.run:
            self.run.context.held.close()
            self._sweep.hooks.job_ends(self.job, self.report)

    def _start(self, fault: JobError | None) -> None:
        sweep = self._sweep
        if self.job.done:  # A result is never added to, so these rounds get a folder of their own.
            [self.job] = sweep.add(self.candidate.brief().changed({"rerun": True}).as_sweep(), [self.job.label])
        self._whole = resolve(self.job.config)
        is_first = self.candidate.check_key not in self._checks
        job = replace(self._whole, used_examples=sample_size(self._whole), check=is_first)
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
            counts = self.model.prepared.entry.facts.examples
            self._check(
                self.model,
                is_whole=not counts
                or counts["count"] < sample_size(self._whole)
                or job.used_examples == self._whole.used_examples,
            )
        context.enter(Stage.RUN)
        self.run.monitor.before_timing()

    def _check(self, model: ModelProcess, *, is_whole: bool) -> None:
        assert self.run is not None
        checked = check(self.run.context, model, None)
        # Other batch sizes need other amounts of a GPU's memory.
        shared = [
            replace(own, details={key: value for key, value in own.details.items() if not key.startswith("device_")})
            for own in checked.inspections
        ]
        examples = model.prepared.entry.facts.examples
        self._checks[self.candidate.check_key] = VariantCheck(
            self.job.folder.path.name, replace(checked, inspections=shared), examples, is_whole
        )


def sample_size(job: Job) -> int:
    """Enough for the batches that are timed."""
    size = job.scenario.input_shapes.batch_size
    wanted = _PROMPTS * size if job.scenario.kind == "generation" else max(_SAMPLE, 32 * size)
    return min(wanted, job.used_examples or wanted)
