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
    variants = (own for job in map(resolve, configs) for own in (job.subject, job.baseline) if own)
    return install_extras(extra for variant in variants for extra in extras_of(variant))


def open_folders(configs: Sequence[Config]) -> Summary:
    key = "cache_dir"
    try:
        for root in {cache_root(config.cache_dir) for config in configs}:
            make_output_dir(str(root))
        key = "output_dir"
        summary = Summary(make_output_dir(configs[0].output_dir))
        summary.refuse_foreign_files()
    except StorageError as error:
        raise UsageError(f"{key}: {error}") from error
    use_folder(configs, summary.folder)
    return summary


def resume_command(arguments: Sequence[str], output: Path) -> str:
    dropped = ("output_dir=", "hydra.run.dir=", "hydra.sweep.dir=", "rerun=")
    kept = [argument for argument in arguments if not argument.lstrip("+").startswith(dropped)]
    return f"{PROGRAM} {shlex.join([*kept, f'output_dir={output}'])}"
