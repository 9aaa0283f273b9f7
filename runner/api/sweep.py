"""Takes checked configs through planning and running to the table."""

import contextlib
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console

from runner import PROGRAM
from runner.api import sharing
from runner.api.outcome import exit_code, show_results, warn
from runner.config.expand import Expansion
from runner.data.survey import survey
from runner.errors import StorageError, Unsupported, UsageError
from runner.jobs.cache import cache_root
from runner.jobs.context import SweepResources
from runner.machine.host import claim
from runner.processes.interrupts import interruptible
from runner.results.report import Report
from runner.schema.launchers import SlurmOptions
from runner.schema.root import Config
from runner.slurm.scheduler import SlurmError
from runner.slurm.submit import check_submittable
from runner.slurm.sweep import cancel_jobs, follow, submit_sweep
from runner.status import INTERRUPTED, Status
from runner.sweep.dry_run import forecast
from runner.sweep.hooks import Hooks
from runner.sweep.local import run_here
from runner.sweep.output import make_output_dir
from runner.sweep.plan import PlannedJob, announce, plan
from runner.sweep.search import Search
from runner.sweep.summary import Summary
from runner.views.examples import what_was_read
from runner.views.overview import differing_keys
from runner.views.progress import ProgressView
from runner.views.terminal import make_console, say
from runner.views.text import plain

# Gets the sweep's own reports and its folder, and returns the exit code.
Judge = Callable[[list[Report], Path], int]


def run_sweep(sweep: Expansion | Search, arguments: Sequence[str], judge: Judge | None = None) -> int:
    """Returns the exit code. `arguments` are for the command that resumes it."""
    known = sweep.corners if isinstance(sweep, Search) else sweep
    configs, console = known.configs, make_console()
    first = configs[0]
    slurm = first.launcher if isinstance(first.launcher, SlurmOptions) else None
    if slurm:
        check_submittable(configs)
    else:
        _check_machine(configs)
    if first.push_to:
        _check_push(first)
    warn(dict.fromkeys(sentence for job in known.hydra for sentence in job.ignored()))
    hooks = Hooks(known)
    for path, columns in dict.fromkeys((config.inputs, config.columns) for config in configs if config.inputs):
        say(console, what_was_read(path, survey(Path(path).expanduser(), columns)))
    if first.dry_run:
        return _dry_run(configs, console)
    summary = _open_folders(configs)
    resume = _resume_command(arguments, summary.folder)
    jobs: list[PlannedJob] = []

    def run_jobs(batch: Expansion, labels: Sequence[str] = ()) -> list[Report]:
        _use_folder(batch.configs, summary.folder)
        planned = plan(batch.configs, summary.folder, resources)
        for job, label in zip(planned, labels, strict=False):
            job.label = label
        jobs.extend(planned)
        announce(planned, summary.folder)
        hooks.add(planned, batch.hydra)
        summary.update()
        if not slurm:
            run_here(planned, resources, summary, progress, hooks)
            return _reports(planned)
        held = submit_sweep(planned, summary.folder, resources, progress)
        summary.write()
        if slurm.wait:
            follow(planned, held, summary, progress, hooks)
        elif held:
            progress.say(f"To submit them when there is room:\n  {resume}")
        return _reports(planned)

    with interruptible():
        try:
            total = sweep.trials if isinstance(sweep, Search) else len(configs)
            with (
                contextlib.closing(SweepResources()) as resources,
                ProgressView(console, total, verbose=first.verbose, bar=first.launcher.kind != "inline") as progress,
                hooks.sweep(),
            ):
                if isinstance(sweep, Search):
                    sweep.run(run_jobs, summary.folder)
                else:
                    run_jobs(sweep)
            if slurm and not slurm.wait:
                return _leave(jobs, summary, console)
            table = summary.write()
        except KeyboardInterrupt:
            if slurm:
                with contextlib.suppress(SlurmError):
                    cancel_jobs([job.folder for job in jobs])
            show_results(console, summary, summary.write())
            console.print(f"Interrupted. To resume:\n  {resume}", soft_wrap=True)
            return INTERRUPTED
        except (StorageError, SlurmError) as error:
            print(f"Error: {error}\nFinished jobs are kept. To resume:\n  {resume}", file=sys.stderr)
            return 1
    show_results(console, summary, table)
    if isinstance(sweep, Search):
        say(console, sweep.conclusion())
    reports = _reports(jobs)
    statuses = [report.status for report in reports]
    # Speed-ups do not rank such rows, since each batch size and thread count has a baseline of its own.
    folder = shlex.quote(str(summary.folder))
    if any(report.metrics.get("capacity_requests_s") for report in reports):
        console.print(f"Size it: {PROGRAM} recommend {folder} --rate REQUESTS_A_SECOND", soft_wrap=True)
    elif Status.OK in statuses and {"batch_size", "threads"} & set(differing_keys(table)):
        console.print(f"Choose:  {PROGRAM} recommend {folder} --max-p95-ms BUDGET", soft_wrap=True)
    if Status.INCOMPLETE in statuses or any(report.disturbed for report in reports):
        console.print(f"To resume:\n  {resume}", soft_wrap=True)
    if first.push_to:
        sharing.push(summary.folder, first.push_to)
    return judge(reports, summary.folder) if judge else exit_code(statuses)


def _check_push(config: Config) -> None:
    sharing.check_push(str(config.push_to), "push_to")
    if not getattr(config.launcher, "wait", True):
        raise UsageError("push_to needs the jobs to end, and launcher.wait=false leaves sooner. Use `push` afterwards.")


def _reports(jobs: Sequence[PlannedJob]) -> list[Report]:
    """A job without a readable report counts as incomplete."""
    return [job.folder.report() or Report(job.folder.path.name, asdict(job.config)) for job in jobs]


def _check_machine(configs: Sequence[Config]) -> None:
    for hardware in {repr(config.hardware): config.hardware for config in configs}.values():
        try:
            claim(hardware)
        except Unsupported as error:
            raise UsageError(str(error)) from error


def _open_folders(configs: Sequence[Config]) -> Summary:
    key = "cache_dir"
    try:
        for root in {cache_root(config.cache_dir) for config in configs}:
            make_output_dir(str(root))
        key = "output_dir"
        summary = Summary(make_output_dir(configs[0].output_dir))
        summary.refuse_foreign_files()
    except StorageError as error:
        raise UsageError(f"{key}: {error}") from error
    _use_folder(configs, summary.folder)
    return summary


def _use_folder(configs: Sequence[Config], folder: Path) -> None:
    for config in configs:
        config.output_dir, config.cache_dir = str(folder), str(cache_root(config.cache_dir))


def _dry_run(configs: Sequence[Config], console: Console) -> int:
    counts: Counter[str] = Counter()
    with interruptible(), contextlib.closing(SweepResources()) as resources:
        # Without an output_dir, the sweep would start a folder that has no jobs yet.
        output = Path(configs[0].output_dir or "outputs/<date>_<time>").expanduser()
        for job in plan(configs, output, resources):
            state, reason = forecast(job, resources)
            counts[state] += 1
            say(console, f"{state}: {job.label}" + (f" ({plain(reason)})" if reason else ""))
    say(
        console,
        f"{len(configs)} jobs: {', '.join(f'{count} {state}' for state, count in counts.items())}. Nothing ran.",
    )
    return 0


def _leave(jobs: Sequence[PlannedJob], summary: Summary, console: Console) -> int:
    if refused := any(report.status == Status.FAILED for report in _reports(jobs)):
        show_results(console, summary, summary.read())
    for command in ("status", "aggregate", "cancel"):
        console.print(f"  {PROGRAM} {command} {shlex.quote(str(summary.folder))}", soft_wrap=True)
    return int(refused)


def _resume_command(arguments: Sequence[str], output: Path) -> str:
    dropped = ("output_dir=", "hydra.run.dir=", "hydra.sweep.dir=", "rerun=")
    kept = [argument for argument in arguments if not argument.lstrip("+").startswith(dropped)]
    return f"{PROGRAM} {shlex.join([*kept, f'output_dir={output}'])}"
