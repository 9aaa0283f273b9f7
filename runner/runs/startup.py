"""What happens before the first job of a sweep or a race, and the command that takes it up again."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from runner import PROGRAM
from runner.errors import StorageError, UsageError
from runner.extras import install_extras
from runner.job.admission import extras_of
from runner.job.cache import cache_root
from runner.job.job import resolve
from runner.runs.sweep.output import make_output_dir
from runner.runs.sweep.running import use_folder
from runner.runs.sweep.summary import Summary
from runner.schema.root import Config


def install_what_is_missing(configs: Sequence[Config]) -> bool:
    """Whether an extra was added. That happens before the first job, so that no timing is disturbed."""
    extras: list[str] = []
    for job in map(resolve, configs):
        extras += extras_of(job.subject)
        if job.baseline:
            extras += extras_of(job.baseline)
    return install_extras(extras)


def open_folders(configs: Sequence[Config]) -> Summary:
    """Makes the cache's folder and the output folder. Raises UsageError if either cannot be used."""
    try:
        for root in {cache_root(config.cache_dir) for config in configs}:
            make_output_dir(str(root))
    except StorageError as error:
        raise UsageError(f"cache_dir: {error}") from error
    try:
        summary = Summary(make_output_dir(configs[0].output_dir))
        summary.refuse_foreign_files()
    except StorageError as error:
        raise UsageError(f"output_dir: {error}") from error
    use_folder(configs, summary.folder)
    return summary


def resume_command(arguments: Sequence[str], output: Path) -> str:
    dropped = ("output_dir=", "hydra.run.dir=", "hydra.sweep.dir=", "rerun=")
    kept = [argument for argument in arguments if not argument.lstrip("+").startswith(dropped)]
    return f"{PROGRAM} {shlex.join([*kept, f'output_dir={output}'])}"
