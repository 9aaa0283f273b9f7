"""dry_run=true: prints which jobs are done, unsupported or still to run.

A dry run of plain jobs should answer at once, so what only other jobs need is imported late.
"""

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
from runner.runs.preflight import check_sweep
from runner.runs.sweep.labels import job_labels
from runner.runs.sweep.outlook import Forecast, Outlook
from runner.schema.groups import InputShapes
from runner.schema.root import Config
from runner.views.console import make_console, say
from runner.views.text import counted, plain

_WORDS = {
    Outlook.DONE: "done",
    Outlook.UNSUPPORTED: "unsupported",
    Outlook.WOULD_FAIL: "would fail",
    Outlook.TO_RUN: "to run",
}
# With their default options, these run any forward pass on a CPU.
_RUN_ANYTHING = ("pytorch", "onnxruntime", "openvino")


def dry_run(sweep: Expansion) -> int:
    configs = sweep.configs
    console = make_console()
    check_sweep(sweep, console)
    if any(hydra.has_callbacks or hydra.subdir(config) for config, hydra in zip(configs, sweep.hydra, strict=True)):
        from runner.runs.sweep.hooks import Hooks

        Hooks(sweep)  # It refuses a callback that cannot be made.
    counts = Counter[Outlook]()
    for label, forecast in zip(job_labels(configs), _forecasts(configs), strict=True):
        counts[forecast.outlook] += 1
        reason = f" ({plain(forecast.reason)})" if forecast.reason else ""
        say(console, f"{_WORDS[forecast.outlook]}: {label}{reason}")
    listed = ", ".join(f"{count} {_WORDS[outlook]}" for outlook, count in counts.items())
    say(console, f"{counted(len(configs), 'job')}: {listed}. Nothing ran.")
    return 0


def _forecasts(configs: Sequence[Config]) -> Iterator[Forecast]:
    # A real forecast imports PyTorch and each runtime, which takes ten times as long as all the rest.
    if all(map(_is_sure_to_run, configs)):
        yield from [Forecast(Outlook.TO_RUN)] * len(configs)
        return
    from runner.job.context import SweepResources
    from runner.machine.processes.interrupts import interruptible
    from runner.runs.sweep.forecast import forecasts

    with interruptible(), contextlib.closing(SweepResources()) as resources:
        yield from forecasts(configs, resources)


def _is_sure_to_run(config: Config) -> bool:
    """Whether it is a new job with none of the options that a runtime or a model could refuse."""
    backend = config.backend
    if config.output_dir and Path(config.output_dir, job_name(config)).expanduser().exists():
        return False
    if backend.runtime not in _RUN_ANYTHING or backend != type(backend)(name=backend.name, runtime=backend.runtime):
        return False
    extra = make_backend(backend).extra()
    if extra and is_missing(extra):
        return False
    return (
        config.scenario.kind == "inference"
        and replace(config.scenario.input_shapes, batch_size=InputShapes.batch_size) == InputShapes()
        and config.task == "auto"
        and config.launcher.kind == "process"
        and config.hardware.device == "cpu"
        and config.hardware.inter_op_threads is None
        and source_of(config).kind not in (*GRAPHS, "gguf")
        and not (config.max_parameters or config.recipe or config.forward_kwargs)
    )
