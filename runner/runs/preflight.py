"""What is checked before a sweep, a race or a dry run."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from runner.config.expand import Expansion
from runner.errors import Unsupported, UsageError
from runner.machine.host import claim
from runner.models.data.survey import survey
from runner.runs.sharing import publish
from runner.schema.launchers import SlurmOptions
from runner.schema.root import Config
from runner.views.console import say, warn
from runner.views.examples import what_was_read


def check_sweep(sweep: Expansion, console: Console) -> None:
    """Raises UsageError for what would stop it, and says which examples were read."""
    configs = sweep.configs
    first = configs[0]
    if isinstance(first.launcher, SlurmOptions):
        from runner.runs.slurm.submit import check_submittable  # Late, which keeps a dry run quick.

        check_submittable(configs)
    else:
        _check_machine(configs)
    if first.push_to:
        _check_push(first)
    warn(dict.fromkeys(sentence for job in sweep.hydra for sentence in job.ignored()))
    for path, columns in dict.fromkeys((config.inputs, config.columns) for config in configs if config.inputs):
        say(console, what_was_read(path, survey(Path(path).expanduser(), columns)))


def _check_push(config: Config) -> None:
    publish.check_push(str(config.push_to), "push_to")
    if not config.waits:
        raise UsageError("push_to needs the jobs to end, and launcher.wait=false does not wait. Use `push` afterwards.")


def _check_machine(configs: Sequence[Config]) -> None:
    for hardware in {repr(config.hardware): config.hardware for config in configs}.values():
        try:
            claim(hardware)
        except Unsupported as error:
            raise UsageError(str(error), extra=error.extra) from error
