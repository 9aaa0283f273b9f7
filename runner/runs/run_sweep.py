"""Takes checked configs through planning and running to the table."""

import contextlib
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from runner import PROGRAM
from runner.config.expand import Expansion
from runner.errors import StorageError
from runner.job.context import SweepResources
from runner.machine.processes.interrupts import interruptible
from runner.results.report import Report
from runner.results.table import Table
from runner.runs.dry_run import dry_run
from runner.runs.outcome import exit_code, show_results
from runner.runs.preflight import check_sweep
from runner.runs.sharing import publish
from runner.runs.slurm.scheduler import SlurmError
from runner.runs.slurm.sweep import cancel_jobs, follow, submit_jobs
from runner.runs.startup import install_what_is_missing, open_folders, resume_command
from runner.runs.sweep.hooks import Hooks
from runner.runs.sweep.plan import PlannedJob
from runner.runs.sweep.running import RunningSweep, reports_of
from runner.runs.sweep.search import Search
from runner.runs.sweep.summary import Summary
from runner.schema.launchers import SlurmOptions
from runner.status import INTERRUPTED, Status
from runner.views.console import make_console, say
from runner.views.keys import differing_keys
from runner.views.progress import ProgressView
from runner.views.terminal import show_answers

# Gets the sweep's own reports and its folder, and returns the exit code.
Judge = Callable[[list[Report], Path], int]


def run_sweep(sweep: Expansion | Search, arguments: Sequence[str], judge: Judge | None = None) -> int:
    """Returns the exit code. `arguments` are for the command that resumes it."""
    search = sweep if isinstance(sweep, Search) else None
    # A search chooses its jobs as it goes, so the ends of its ranges are checked in their place.
    known = sweep.corners if isinstance(sweep, Search) else sweep
    if known.configs[0].dry_run:
        return dry_run(known)
    console = make_console()
    configs = known.configs
    first = configs[0]
    slurm = first.launcher if isinstance(first.launcher, SlurmOptions) else None
    check_sweep(known, console)
    hooks = Hooks(known)
    summary = open_folders(configs)
    install_what_is_missing(configs)
    resume = resume_command(arguments, summary.folder)
    jobs: list[PlannedJob] = []

    def run_jobs(batch: Expansion, labels: Sequence[str] = ()) -> list[Report]:
        planned = running.add(batch, labels)
        if not slurm:
            return running.run_here(planned)
        held = submit_jobs(planned, running)
        summary.write()
        if slurm.wait:
            follow(planned, held, running)
        elif held:
            progress.say(f"To submit them when there is room:\n  {resume}")
        return reports_of(planned)

    with interruptible():
        try:
            total = search.trials if search else len(configs)
            with (
                contextlib.closing(SweepResources(has_more_jobs=search is not None)) as resources,
                ProgressView(console, total, verbose=first.verbose, bar=first.launcher.kind != "inline") as progress,
                hooks.sweep(),
            ):
                running = RunningSweep(summary, resources, progress, hooks, jobs)
                if search:
                    search.run(run_jobs, summary.folder)
                else:
                    run_jobs(known)
            if slurm and not slurm.wait:
                return _leave_in_the_queue(jobs, summary, console)
            table = summary.write()
        except KeyboardInterrupt:
            if slurm:
                with contextlib.suppress(SlurmError):
                    cancel_jobs([job.folder for job in jobs])
            show_results(console, summary, summary.write())
            console.print(f"Interrupted. To resume:\n  {resume}", soft_wrap=True)
            return INTERRUPTED
        except (StorageError, SlurmError) as error:
            raise StorageError(f"{error}\nFinished jobs are kept. To resume:\n  {resume}") from error
    show_results(console, summary, table)
    if search:
        say(console, search.conclusion())
    reports = reports_of(jobs)
    _show_next_steps(console, reports, table, summary.folder, resume)
    if not judge:  # A gate ends on its verdict.
        show_answers(console, table)
    if first.push_to:
        publish.push(summary.folder, first.push_to)
    return judge(reports, summary.folder) if judge else exit_code(report.status for report in reports)


def _show_next_steps(console: Console, reports: list[Report], table: Table, output: Path, resume: str) -> None:
    statuses = [report.status for report in reports]
    for report in reports:
        if saved := report.saved.get("folder"):
            console.print(f"Model:   {output / report.job / saved}", soft_wrap=True)
    folder = shlex.quote(str(output))
    if any(report.metrics.get("capacity_requests_s") for report in reports):
        console.print(f"Size it: {PROGRAM} recommend {folder} --rate REQUESTS_A_SECOND", soft_wrap=True)
    elif Status.OK in statuses and {"batch_size", "threads"} & set(differing_keys(table)):
        # Speed-ups do not rank such rows, since each batch size and thread count has its own baseline.
        console.print(f"Limits:  {PROGRAM} recommend {folder} --max-p95-ms BUDGET", soft_wrap=True)
    if Status.INCOMPLETE in statuses or any(report.disturbed for report in reports):
        console.print(f"To resume:\n  {resume}", soft_wrap=True)


def _leave_in_the_queue(jobs: Sequence[PlannedJob], summary: Summary, console: Console) -> int:
    refused = any(report.status == Status.FAILED for report in reports_of(jobs))
    if refused:
        show_results(console, summary, summary.read())
    for command in ("status", "aggregate", "cancel"):
        console.print(f"  {PROGRAM} {command} {shlex.quote(str(summary.folder))}", soft_wrap=True)
    return int(refused)
