"""`decide launcher=slurm`: one race on each kind of node, and one answer for all of them."""

import contextlib
import functools
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console

from runner.config.arguments import argument
from runner.config.expand import expand_request
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.config.request import Request, read_request
from runner.errors import JobError, StorageError, UsageError
from runner.files import digest
from runner.job import identify
from runner.job.context import Context, SweepResources
from runner.job.job import resolve
from runner.job.shipping.destination import Destination
from runner.job.shipping.evidence import write_evidence
from runner.machine.processes.interrupts import interruptible, uninterrupted
from runner.results.verdicts.across import across_hardware
from runner.results.verdicts.stored import restore
from runner.results.verdicts.verdict import Finding, Verdict
from runner.runs import deciding
from runner.runs.deciding import Decided, Order
from runner.runs.race.candidates import Candidates, by_work
from runner.runs.sharing import publish
from runner.runs.slurm import scheduler
from runner.runs.slurm.races import RaceJob, RaceOutcome, live_races
from runner.runs.slurm.submit import check_submittable
from runner.runs.slurm.sweep import FIRST_POLL_S, LAST_POLL_S
from runner.runs.startup import install_what_is_missing, open_folders, resume_command
from runner.runs.sweep.summary import Summary
from runner.schema.launchers import SlurmOptions
from runner.schema.root import Config
from runner.views.advice import race_sections
from runner.views.console import make_console, say
from runner.views.sentence import verdict_sentence
from runner.views.text import plain
from runner.views.verdict_json import verdict_facts

# These are for the login node alone.
_NOT_FOR_A_NODE = (
    *("launcher=", "launcher.wait=", "hydra/launcher=", "hydra.launcher.", "hardware.slurm."),
    *("hardware=", "output_dir=", "hydra.run.dir=", "hydra.sweep.dir=", "push_to="),
)
# A race is looked at on the login node, which need not have the cores that it names.
_ANY_CORES = ("hardware.cores=null", "hardware.max_cores=null", "hardware.numa_node=null")
_UNSETTLED = (Finding.DISTURBED, Finding.OUT_OF_TIME)


@dataclass(frozen=True)
class _Race:
    hardware: str
    # What Slurm is asked for comes from this one.
    config: Config
    # Those of `decide` on the node.
    arguments: list[str]
    candidates: list[Config]
    names: list[str]
    # It changes with the command, the presets, the weights and the examples.
    question: str


def decide_anywhere(request: Request, order: Order, arguments: Sequence[str], console: Console) -> Decided:
    """On this machine, unless the launcher is Slurm. `arguments` are for the command that resumes it."""
    works = by_work(request)
    if not isinstance(_one_job(works[0])[0].launcher, SlurmOptions):
        return deciding.decide(request, order, arguments, console)
    deciding.check_ship(order, works)
    with interruptible(), contextlib.closing(SweepResources()) as resources:
        races = [_look_at(request, hardware, order, resources) for hardware in _kinds_of_node(request)]
    first = races[0].config
    deciding.check_ship_is_apart(order, first)
    if first.dry_run:
        for race in races:
            say(console, plain(f"hardware={race.hardware}, as one Slurm job: {'; '.join(race.names)}."))
        return Decided()
    if first.push_to:
        publish.check_push(str(first.push_to), "push_to")
    summary = open_folders([first])
    install_what_is_missing([config for race in races for config in race.candidates])
    result, resume = Decided(folder=summary.folder), resume_command(["decide", *arguments], summary.folder)
    with interruptible(), deciding.only_decide_in(summary.folder):
        try:
            outcomes = _run(races, request.presets, order, summary.folder.resolve(), console)
        except KeyboardInterrupt:
            with contextlib.suppress(scheduler.SlurmError):
                scheduler.cancel(job.job_id for job in live_races(summary.folder).values())
            outcomes, result.interrupted = None, True
        except scheduler.SlurmError as error:
            raise StorageError(f"{error}\nThe races go on. To resume:\n  {resume}") from error
        if outcomes is None and not result.interrupted:
            console.print(f"For the answer, run this when they have ended:\n  {resume}", soft_wrap=True)
            return result
        if outcomes:
            _conclude(outcomes, summary, order, result, console)
        summary.write()
    deciding.show(console, result, order, arguments)
    deciding.push(result, first, console)
    return result


def _one_job(request: Request, *more: str) -> list[Config]:
    """Without the keys that make candidates. There is one for each hardware."""
    kept = [text for text in request.arguments if not text.lstrip("+~").startswith(("backend", "scenario.", "sweep"))]
    return expand_request(replace(request, arguments=[*kept, *more]), trial=True).configs


def _kinds_of_node(request: Request) -> list[str]:
    axes = {axis.key: axis for axis in map(request.axis, request.arguments)}
    for key, axis in axes.items():
        if key.startswith(("hardware.slurm.", "hydra.launcher.")) and len(axis.values) > 1:
            raise UsageError(f"{key} has several values. Give each kind of node a preset, and use hardware=A,B.")
    names = axes["hardware"].values if "hardware" in axes else [request.choices.get("hardware", "cpu")]
    return list(dict.fromkeys(str(name).removesuffix(".yaml") for name in names))


def _look_at(request: Request, hardware: str, order: Order, resources: SweepResources) -> _Race:
    """Raises UsageError for a mistake now, and not after the wait in the queue. Nodes often have no internet."""
    config = _one_job(request, argument("hardware", hardware))[0]
    check_submittable([config])
    if config.ranks() != (1, 1):
        raise UsageError("decide races on one node, without ranks. Drop hardware.slurm.nodes and nproc_per_node.")
    kept = [text for text in request.arguments if not text.lstrip("+~").startswith(_NOT_FOR_A_NODE)]
    arguments = [*kept, argument("hardware", hardware), "launcher=process"]
    works = by_work(read_request([*arguments, *_ANY_CORES], request.presets, sweeping=True))
    races = [Candidates(work, order.limits, resources, ships=order.ship is not None) for work in works]
    candidates, fingerprints = [candidate for race in races for candidate in race.all], []
    for race in () if config.dry_run else races:
        context = Context(resolve(race.all[0].config), resources)
        try:
            with context.held:
                for model in context.job.models:
                    identify.fetch(context, model, preprocessor=True)
                fingerprints.append(identify.fingerprints(context))
        except JobError as error:
            raise UsageError(f"model={context.job.original.name}: {error}", extra=error.extra) from error
    configs = [candidate.config for candidate in candidates]
    question = digest([job_name(config), list(map(job_name, configs)), fingerprints, order.limits, bool(order.ship)])
    return _Race(hardware, config, arguments, configs, [candidate.name for candidate in candidates], question)


def _run(
    races: list[_Race], presets: Presets, order: Order, output: Path, console: Console
) -> dict[RaceJob, RaceOutcome] | None:
    """Submits those that have no answer and are not in the queue. None if it is not to wait for them."""
    outcomes: dict[RaceJob, RaceOutcome] = {}
    jobs, submitted, pause = {RaceJob(output, race.hardware): race for race in races}, set[RaceJob](), FIRST_POLL_S
    while True:
        queue = scheduler.queue()
        for job, race in jobs.items():
            if job in outcomes or job.live(queue):
                continue
            outcome = job.outcome()
            is_done = outcome and outcome.is_final and outcome.question == race.question and not race.config.rerun
            if job in submitted or is_done:
                outcomes[job] = outcome or RaceOutcome(race.question, error=job.why_it_ended(queue))
                continue
            on_node = functools.partial(_race_on_node, job, race.arguments, presets, order, race.question)
            with uninterrupted():
                job_id = job.submit(race.config, on_node)
            say(console, plain(f"Submitted the race for hardware={job.hardware} as Slurm job {job_id}."))
            submitted.add(job)
        if len(outcomes) == len(jobs):
            return {job: outcomes[job] for job in jobs}
        if not races[0].config.waits:
            return None
        time.sleep(pause)
        pause = min(pause * 1.1, LAST_POLL_S)


def _race_on_node(job: RaceJob, arguments: list[str], presets: Presets, order: Order, question: str) -> None:
    # submitit would raise in the middle of the race on this warning.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    arguments = [*arguments, argument("output_dir", str(job.results)), "push_to=null"]
    order = replace(order, ship=order.ship and job.shipped)
    try:
        result = deciding.decide(read_request(arguments, presets, sweeping=True), order, arguments, make_console())
    except (UsageError, StorageError) as error:
        job.save(RaceOutcome(question, error=str(error)))
        sys.exit(1)
    if result.interrupted:  # Slurm knows why.
        sys.exit(1)
    holders = [(verdict.best or next(iter(verdict.results))).job for verdict in result.verdicts]
    is_open = result.ship_error or any(verdict.out_of_time or verdict.disturbed for verdict in result.verdicts)
    job.save(RaceOutcome(question, holders, result.tried, result.ship_error, is_final=not is_open))


def _conclude(
    outcomes: dict[RaceJob, RaceOutcome], summary: Summary, order: Order, result: Decided, console: Console
) -> None:
    """There is no answer while any kind of node lacks one, since that one might have won."""
    every = summary.read().rows
    verdicts: dict[RaceJob, list[Verdict]] = {}
    for job, outcome in outcomes.items():
        rows = {row.job: row for row in every if Path(row.report.path).parent == job.results}
        verdicts[job] = [restore(rows[holder], list(rows.values())) for holder in outcome.holders]
        without_a_choice = [verdict for verdict in verdicts[job] if verdict.choice is None]
        for line in [outcome.error] if outcome.error else map(verdict_sentence, without_a_choice):
            say(console, f"On {plain(job.hardware)}: {plain(line)}", "dim")
        if outcome.error or any(verdict.finding in _UNSETTLED for verdict in verdicts[job]):
            result.without_answer.append(job.hardware)
    if result.without_answer:
        return
    result.verdicts = [across_hardware(of_a_work) for of_a_work in zip(*verdicts.values(), strict=True)]
    if order.ship and (choice := result.verdicts[0].choice):
        job = next(job for job in outcomes if verdicts[job][0].choice is choice)
        try:
            _ship(job, outcomes[job], result.verdicts[0], Destination(order.ship.resolve()))
            result.tried, result.shipped = outcomes[job].tried, order.ship
        except StorageError as error:
            result.ship_error = plain(f"{order.ship} was not written: {error}")


def _ship(job: RaceJob, outcome: RaceOutcome, verdict: Verdict, destination: Destination) -> None:
    """The folder was written and tried on its node. Its evidence gains the other kinds of node."""
    if outcome.tried is None:
        raise StorageError(outcome.ship_error)
    assert verdict.choice is not None
    with destination.claim(), destination.draft() as draft:
        for source in job.shipped.iterdir():
            (shutil.copytree if source.is_dir() else shutil.copy)(source, draft / source.name)
        findings = race_sections(verdict, outcome.tried.sentence)
        write_evidence(draft, verdict.choice.report, findings, verdict_facts(verdict))
