"""dry_run=true: which jobs are done, unsupported or still to run."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from runner.backends import make_backend
from runner.config.expand import Expansion
from runner.config.naming import job_name
from runner.extras import is_missing
from runner.models.source import GRAPHS, source_of
from runner.runs.checking import check_sweep
from runner.runs.sweep.labels import job_labels
from runner.schema.groups import InputShapes
from runner.schema.root import Config
from runner.views.console import make_console, say
from runner.views.text import counted, plain

# With their default options, these run any forward pass on a CPU.
_RUN_ANYTHING = ("pytorch", "onnxruntime", "openvino")


def dry_run(sweep: Expansion) -> int:
    configs, console, counts = sweep.configs, make_console(), Counter[str]()
    check_sweep(sweep, console)
    if any(own.has_callbacks or own.subdir(config) for config, own in zip(configs, sweep.hydra, strict=True)):
        from runner.runs.sweep.hooks import Hooks

        Hooks(sweep)  # It refuses a callback that cannot be made.
    # Without an output_dir, the sweep would start a folder that has no jobs yet.
    output = Path(configs[0].output_dir or "outputs/<date>_<time>").expanduser()
    # Asking the runtimes and the models takes seconds, and plain jobs in a new folder leave nothing to ask.
    is_known = all(_is_plain(config) and not (output / job_name(config)).exists() for config in configs)
    forecasts = [("to run", "")] * len(configs) if is_known else _asked(configs, output)
    for label, (state, reason) in zip(job_labels(configs), forecasts, strict=True):
        counts[state] += 1
        say(console, f"{state}: {label}" + (f" ({plain(reason)})" if reason else ""))
    listed = ", ".join(f"{count} {state}" for state, count in counts.items())
    say(console, f"{counted(len(configs), 'job')}: {listed}. Nothing ran.")
    return 0


def _is_plain(config: Config) -> bool:
    backend, hardware = config.backend, config.hardware
    shapes = replace(config.scenario.input_shapes, batch_size=InputShapes.batch_size)
    if backend.runtime not in _RUN_ANYTHING or backend != type(backend)(name=backend.name, runtime=backend.runtime):
        return False
    extra = make_backend(backend).extra()
    return (
        (config.scenario.kind, config.task, shapes) == ("inference", "auto", InputShapes())
        and (config.launcher.kind, hardware.device, hardware.inter_op_threads) == ("process", "cpu", None)
        and source_of(config).kind not in (*GRAPHS, "gguf")
        and not (config.max_parameters or config.recipe or config.forward_kwargs or (extra and is_missing(extra)))
    )


def _asked(configs: Sequence[Config], output: Path) -> Iterator[tuple[str, str]]:
    from runner.job.context import SweepResources
    from runner.machine.processes.interrupts import interruptible
    from runner.runs.sweep.dry_run import forecast
    from runner.runs.sweep.plan import plan

    with interruptible(), contextlib.closing(SweepResources()) as resources:
        yield from (forecast(job, resources) for job in plan(configs, output, resources))
