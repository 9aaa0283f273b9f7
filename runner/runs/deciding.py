"""From a model and its examples to one job, and to a folder that can be shipped."""

import contextlib
import functools
import itertools
import math
import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rich.console import Console
from threadpoolctl import threadpool_limits

from runner import PROGRAM
from runner.codec import JsonObject
from runner.config.expand import Expansion
from runner.config.request import Request
from runner.errors import JobError, StorageError, UsageError
from runner.files import locked
from runner.job.context import SweepResources
from runner.job.shipping.destination import DECISION_FILE, Destination
from runner.job.shipping.script import SCRIPT_FILE, SERVER_FILE
from runner.job.shipping.trial import Tried
from runner.machine.processes.interrupts import interruptible
from runner.pipeline.self_check import EXAMPLE_FILE
from runner.results.limits import Limits
from runner.results.verdicts.verdict import Verdict
from runner.runs.preflight import check_sweep
from runner.runs.race.bench import Bench, Budget
from runner.runs.race.candidates import Candidates, by_work
from runner.runs.race.listing import list_candidates
from runner.runs.race.race import Race
from runner.runs.race.record import record_verdict
from runner.runs.race.ship import ship
from runner.runs.race.traffic import LoadRace
from runner.runs.sharing import publish
from runner.runs.startup import install_what_is_missing, open_folders, resume_command
from runner.runs.sweep.hooks import Hooks
from runner.runs.sweep.running import RunningSweep
from runner.runs.sweep.summary import PAGE_FILE
from runner.schema.root import Config
from runner.status import INTERRUPTED
from runner.views.console import say, warn
from runner.views.ending import Ending, Shipment, show_ending
from runner.views.progress import RaceProgress
from runner.views.text import plain
from runner.views.verdict_json import verdict_json

# Measuring one candidate in full, or under load, takes about as long as racing this many.
_JOBS_FOR_THE_WINNER = 2


@dataclass(frozen=True)
class Order:
    limits: Limits
    budget_s: float | None = None
    ship: Path | None = None


@dataclass
class Decided:
    # One for each model and workload. Empty for a dry run.
    verdicts: list[Verdict] = field(default_factory=list)
    folder: Path | None = None
    shipped: Path | None = None
    tried: Tried | None = None
    # Why the folder was not written.
    ship_error: str | None = None
    interrupted: bool = False
    # The kinds of node whose races came to no verdict.
    without_answer: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        failed = self.ship_error or self.without_answer or any(verdict.choice is None for verdict in self.verdicts)
        return INTERRUPTED if self.interrupted else int(bool(failed))

    def as_json(self) -> JsonObject:
        places = {"output_dir": self.folder, "shipped": self.shipped}
        found: JsonObject = {"choices": list(map(verdict_json, self.verdicts)), "ship_error": self.ship_error}
        if self.without_answer:
            found["without_answer"] = self.without_answer
        return found | {name: path and str(path) for name, path in places.items()}


def decide(request: Request, order: Order, arguments: Sequence[str], console: Console) -> Decided:
    """`arguments` are for the command that resumes it."""
    began, requests = time.monotonic(), by_work(request)
    check_ship(order, requests)
    resources = SweepResources(has_more_jobs=True)
    # The standings are solved between rounds, and idle BLAS threads would spin into the next one.
    with interruptible(), contextlib.closing(resources), threadpool_limits(1), contextlib.ExitStack() as held:
        races = [Candidates(work, order.limits, resources, ships=order.ship is not None) for work in requests]
        every = [candidate for candidates in races for candidate in candidates.all]
        known = Expansion([candidate.config for candidate in every], [candidate.hydra for candidate in every])
        check_sweep(known, console)
        hooks, first = Hooks(known), known.configs[0]
        check_ship_is_apart(order, first)
        if first.dry_run:
            for candidates in races:
                for line in list_candidates(candidates, order.limits, resources):
                    say(console, line)
            return Decided()
        if order.ship:
            with _as_usage_error():
                held.enter_context(Destination(order.ship.resolve()).claim())
        summary = open_folders(known.configs)
        if install_what_is_missing(known.configs):
            # transformers was imported to look at the model, and noted then which libraries there are.
            resources.pool.close()
            # Only now can those runtimes say which precisions they have here.
            races = [Candidates(work, order.limits, resources, ships=order.ship is not None) for work in requests]
        result, resume = Decided(folder=summary.folder), resume_command(["decide", *arguments], summary.folder)
        _say_what_is_left_out(console, races)
        end = began + (order.budget_s or math.inf)
        try:
            with (
                only_decide_in(summary.folder),
                RaceProgress(console, end, verbose=first.verbose) as progress,
                hooks.sweep(),
            ):
                resources.known_outputs = summary.folder.resolve() / ".known-outputs"
                held.callback(shutil.rmtree, resources.known_outputs, ignore_errors=True)
                for number, candidates in enumerate(races):
                    start = time.monotonic() if number else began
                    budget = Budget(start, start + (end - start) / (len(races) - number))
                    progress.begin_race(_jobs_after(candidates, races[number + 1 :], order))
                    sweep = RunningSweep(summary, resources, progress, hooks)
                    _race(candidates, order, sweep, Bench(sweep, budget, progress), result)
        except KeyboardInterrupt:
            result.interrupted = True
        except StorageError as error:
            raise StorageError(f"{error}\nFinished jobs are kept. To resume:\n  {resume}") from error
        summary.write()
    warn(summary.found.problems)
    show(console, result, order, arguments)
    push(result, first, console)
    return result


@contextlib.contextmanager
def only_decide_in(folder: Path) -> Iterator[None]:
    with locked(folder / ".decide.lock", wait=False) as free:
        if not free:
            raise UsageError(f"Another `decide` is running in {folder}. Wait for it, or stop it.")
        yield


def push(result: Decided, config: Config, console: Console) -> None:
    if config.push_to and result.folder and not result.interrupted:
        with contextlib.redirect_stdout(console.file):
            publish.push(result.folder, config.push_to)


def check_ship(order: Order, requests: list[Request]) -> None:
    if order.ship and len(requests) > 1:
        raise UsageError(
            "--ship writes one folder, and this command has several models or workloads. Run one for each."
        )
    if order.ship:
        with _as_usage_error():
            Destination(order.ship.resolve()).check()


def check_ship_is_apart(order: Order, config: Config) -> None:
    if order.ship and Path(config.output_dir or "outputs").expanduser().resolve().is_relative_to(order.ship.resolve()):
        raise UsageError(f"--ship {order.ship} would hold the results too. Name another folder.")


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise UsageError(f"--ship: {error}") from error


def _jobs_after(candidates: Candidates, later: list[Candidates], order: Order) -> int:
    """For the time left: about how many candidates' worth of work follows the race between these."""
    closing = _JOBS_FOR_THE_WINNER + (1 if order.ship else 0)
    if order.limits.sizes_a_service:
        closing += _JOBS_FOR_THE_WINNER * len(candidates.under_load(candidates.all[0]))
    return closing + sum(len(race.all) + len(race.tuning.keys) + closing for race in later)


def _race(candidates: Candidates, order: Order, sweep: RunningSweep, bench: Bench, result: Decided) -> None:
    with contextlib.closing(bench):
        race = Race(candidates, replace(order.limits, rate=None, minimise=None), bench)
        if order.limits.sizes_a_service:
            verdict, winner = LoadRace(race, candidates.under_load, order.limits, bench).decide()
        else:
            verdict, winner = race.decide()
    sweep.resources.deadline = math.inf
    result.verdicts.append(verdict)
    record_verdict(verdict, sweep.summary)
    if order.ship and verdict.choice and winner:
        try:
            result.tried, result.shipped = ship(verdict, winner, Destination(order.ship.resolve()), sweep), order.ship
        except (JobError, StorageError) as error:
            result.ship_error = plain(f"{order.ship} was not written: {error} See {winner.job.folder.log}.")


def show(console: Console, result: Decided, order: Order, arguments: Sequence[str]) -> None:
    """`arguments` are those of the command that ran."""
    assert result.folder is not None
    is_stale = order.ship and not result.shipped and (order.ship / DECISION_FILE).exists()
    ending = Ending(
        result.verdicts,
        result.folder / PAGE_FILE,
        functools.partial(command_with, arguments, result.folder),
        was_asked_to_ship=order.ship is not None,
        shipment=_shipment(result.shipped, result.tried, order.limits) if result.shipped and result.tried else None,
        stale_folder=order.ship if is_stale else None,
        interrupted=result.interrupted,
        without_answer=result.without_answer,
    )
    show_ending(console, ending)


def command_with(arguments: Sequence[str], folder: Path, flags: dict[str, str | None]) -> str:
    """The command that resumes in `folder`, with these values for some flags. None drops a flag."""
    kept = [
        argument
        for before, argument in itertools.pairwise(["", *arguments])
        if before not in flags and argument.partition("=")[0] not in flags
    ]
    for name, value in flags.items():
        if value is not None:
            kept += [name, value]
    return resume_command(["decide", *kept], folder)


def _shipment(folder: Path, tried: Tried, limits: Limits) -> Shipment:
    # Under scripts/run or `uv tool`, the shell's own python lacks the libraries.
    python = "python" if PROGRAM.startswith("python ") else sys.executable.removeprefix(f"{Path.cwd()}/")
    in_the_folder = {name: str(folder / name) for name in (SCRIPT_FILE, SERVER_FILE, EXAMPLE_FILE)}
    words = [SERVER_FILE] if limits.sizes_a_service else [SCRIPT_FILE, *tried.example]
    command = shlex.join([python, *(in_the_folder.get(word, word) for word in words)])
    return Shipment(command, tried.inputs, tried.same, tried.generated, tried.generated_alike)


def _say_what_is_left_out(console: Console, races: list[Candidates]) -> None:
    names: dict[str, dict[str, None]] = {}
    for race in races:
        for name, reason in race.left_out.items():
            names.setdefault(reason, {})[name] = None
    for reason, alike in names.items():
        say(console, plain(f"Left out {'; '.join(alike)}: {reason}"), "dim")
