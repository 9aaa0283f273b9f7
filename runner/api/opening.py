"""What happens before the first job of a sweep or a race, and the command that takes it up again."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from runner import PROGRAM
from runner.api import sharing
from runner.api.outcome import warn
from runner.config.expand import Expansion
from runner.data.survey import survey
from runner.errors import StorageError, Unsupported, UsageError
from runner.extras import install_extras
from runner.jobs.admission import extras_of
from runner.jobs.cache import cache_root
from runner.jobs.job import resolve
from runner.machine.host import claim
from runner.schema.launchers import SlurmOptions
from runner.schema.root import Config
from runner.slurm.submit import check_submittable
from runner.sweep.hooks import Hooks
from runner.sweep.output import make_output_dir
from runner.sweep.running import use_folder
from runner.sweep.summary import Summary
from runner.views.examples import what_was_read
from runner.views.terminal import say


def check_sweep(sweep: Expansion, console: Console) -> Hooks:
    """Raises UsageError for what would stop it, and says which examples were read."""
    configs, first = sweep.configs, sweep.configs[0]
    if isinstance(first.launcher, SlurmOptions):
        check_submittable(configs)
    else:
        _check_machine(configs)
    if first.push_to:
        _check_push(first)
    warn(dict.fromkeys(sentence for job in sweep.hydra for sentence in job.ignored()))
    hooks = Hooks(sweep)
    for path, columns in dict.fromkeys((config.inputs, config.columns) for config in configs if config.inputs):
        say(console, what_was_read(path, survey(Path(path).expanduser(), columns)))
    return hooks


def install_what_is_missing(configs: Sequence[Config]) -> bool:
    """Whether an extra was added. That happens before the first job, so that no timing is disturbed."""
    variants = (own for job in map(resolve, configs) for own in (job.subject, job.baseline) if own)
    return install_extras(extra for variant in variants for extra in extras_of(variant))


def _check_push(config: Config) -> None:
    sharing.check_push(str(config.push_to), "push_to")
    if not getattr(config.launcher, "wait", True):
        raise UsageError("push_to needs the jobs to end, and launcher.wait=false leaves sooner. Use `push` afterwards.")


def _check_machine(configs: Sequence[Config]) -> None:
    for hardware in {repr(config.hardware): config.hardware for config in configs}.values():
        try:
            claim(hardware)
        except Unsupported as error:
            raise UsageError(str(error)) from error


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
