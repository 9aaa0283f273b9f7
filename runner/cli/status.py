"""`status` and `cancel`: commands on a sweep's folder, at any time."""

import contextlib
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from runner.cli.parser import Parser
from runner.errors import StorageError, UsageError
from runner.files import read_text
from runner.job.folder import STAGE_FILE, JobFolder
from runner.results.collect import job_folders
from runner.runs.slurm import scheduler
from runner.runs.slurm.races import RaceJob, live_races
from runner.runs.slurm.scheduler import SlurmError
from runner.runs.slurm.sweep import cancel_jobs
from runner.runs.slurm.track import LiveJob, track
from runner.runs.sweep.summary import Summary
from runner.status import Status
from runner.views.text import plain


def status(arguments: Sequence[str]) -> int:
    output = _one_folder("status", "Show which of a sweep's jobs are queued, running or ended.", arguments)
    races: dict[RaceJob, LiveJob] = {}
    with contextlib.suppress(SlurmError):
        races = live_races(output)
    for race, job in races.items():
        state = "running" if job.is_running else "queued"
        print(f"{state:11}  the race on {plain(race.hardware)}  Slurm job {job.job_id} {plain(job.detail)}")
    folders = _jobs_below(output, may_be_empty=bool(races))
    live = track_if_possible(folders)
    counts: Counter[str] = Counter()
    for folder in folders:
        state, detail = _state(folder, live.get(folder))
        counts[state] += 1
        print(f"{state:11}  {folder.path.name}  {plain(detail)}".rstrip())
    if folders:
        print(f"{len(folders)} jobs: " + ", ".join(f"{count} {state}" for state, count in counts.items()) + ".")
    return 0


def cancel(arguments: Sequence[str]) -> int:
    output = _one_folder("cancel", "Cancel a sweep's queued and running Slurm jobs. Finished results stay.", arguments)
    try:
        races = live_races(output)
        folders = _jobs_below(output, may_be_empty=bool(races))
        scheduler.cancel(job.job_id for job in races.values())
        cancelled = len(races) + cancel_jobs(folders)
    except SlurmError as error:
        raise UsageError(str(error)) from error
    if not cancelled:
        print("None of its jobs is in Slurm's queue. Ctrl-C stops a local sweep.")
        return 0
    for sweep in {folder.path.parent for folder in folders}:
        Summary(sweep).write()
    print(f"Cancelled {cancelled} jobs.")
    return 0


def _one_folder(command: str, description: str, arguments: Sequence[str]) -> Path:
    parser = Parser(command, description)
    parser.add_argument("folder", type=Path, metavar="DIR")
    return parser.parse_args(arguments).folder


def _jobs_below(path: Path, *, may_be_empty: bool) -> list[JobFolder]:
    if not path.exists():
        raise UsageError(f"{path} does not exist. Name a sweep's output_dir.")
    folders = [JobFolder(folder) for folder in job_folders(path)]
    if not (folders or may_be_empty):
        raise UsageError(f"{path} holds no job. Name a sweep's output_dir.")
    return folders


def track_if_possible(folders: Sequence[JobFolder]) -> dict[JobFolder, LiveJob]:
    """A copy of a folder on a laptop is still worth reading."""
    try:
        return track(folders)
    except (SlurmError, StorageError) as error:
        print(f"Warning: submitted jobs may have moved on. {error}", file=sys.stderr)
        return {}


def _state(folder: JobFolder, live: LiveJob | None) -> tuple[str, str]:
    if live:
        return "running" if live.is_running else "queued", f"Slurm job {live.job_id} {live.detail}"
    report = folder.report()
    if report is None:
        return Status.INCOMPLETE, "It has no readable report."
    if report.status == Status.INCOMPLETE and folder.is_claimed():
        return "running", read_text(folder.path / STAGE_FILE)
    return report.status, f"at {report.stage}: {report.error}" if report.error else ""
