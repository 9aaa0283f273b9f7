"""--help and the reference page, both built from the options' declarations."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from runner import backends, registry, scenarios
from runner.schema.examples import Columns
from runner.schema.groups import BackendOptions, ScenarioOptions
from runner.schema.hardware import HardwareOptions
from runner.schema.launchers import ProcessOptions, SlurmOptions, TorchrunOptions
from runner.schema.option import Rules, walk
from runner.schema.root import Config

_INTRODUCTION = """\
Benchmark a model on several runtimes, and check that their answers are the same.

Usage
  python -m runner decide KEY=VALUE... [LIMITS]    race the candidates, and name the one to ship
  python -m runner [KEY=VALUE ...] [-m]            one job, or with -m a sweep
  python -m runner list [TOPIC]                    the presets, built-in models and tasks
  python -m runner list models suite=NAME          a suite's models, numbered for models=
  python -m runner aggregate PATH... [--out DIR]   one table, workbook and page from any results
  python -m runner recommend PATH... [LIMITS]      the fastest row within limits, for each model
  python -m runner compare OLD NEW [--fail-over 5%]   what changed between two runs
  python -m runner status DIR                      which jobs are queued, running or ended
  python -m runner cancel DIR                      stop a sweep's Slurm jobs
  python -m runner push DIR --repo ID              upload results to a Hub dataset
  python -m runner pull ID --out DIR               download them again
  python -m runner serve [PATH...] [--port N]      the web app
  python -m runner cache [list|clear]              the cached exports and reference outputs

Examples
  python -m runner decide model=./my-model inputs=val.csv --min-agreement 0.99 --ship ship
  python -m runner backend=openvino,pytorch -m
  python -m runner model=distilbert/distilgpt2 backend=pytorch,onnxruntime,openvino -m
  python -m runner model=./my-model backend=openvino scenario.input_shapes.batch_size=1,8,32 -m
  python -m runner scenario=export suite=huggingface backend=pytorch-export,onnxruntime,openvino -m
  python -m runner model=./new baseline=self baseline_model=./old backend=openvino --fail-over 5%
  python -m runner sweep=threads output_dir=outputs/threads       (again, to resume)
  python -m runner sweep=runtimes launcher=slurm hardware.slurm.partition=cpu

Flags
  -m, --multirun      sweep over values that are separated by commas
  --fail-over 5%      exit with 1 if a job is this much slower than its baseline; see baseline_model
  --strict            and also if that cannot be told
  --cfg job           print each job's config and run nothing; also hydra or all
  --package KEY       print only this part of it
  --config-name FILE  start from your own root config, or from a job's saved config.yaml
  --config-dir DIR    look for presets here first, before ./conf; also --config-path
  --info [TOPIC]      Hydra's account of how the config was composed
  -sc install=bash    tab completion: eval "$(python -m runner -sc install=bash)"
  --version

Presets
  backend=NAME  scenario=NAME  hardware=NAME  launcher=NAME  sweep=NAME  suite=NAME
  `python -m runner list` shows them, with your own from ./conf and ./sweeps.

Exit codes
  0  at least one job is ok, and none is worse than unsupported      1    otherwise
  2  the command or config is wrong, and nothing ran                 130  interrupted
"""

Option = tuple[str, Any, Rules]


def help_text() -> str:
    lines = [_INTRODUCTION.rstrip()]
    for title, options in _sections():
        lines += ["", title]
        for key, default, rules in options:
            lines.append(f"  {key}={_shown(default)}")
            lines += textwrap.wrap(_explained(rules), 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def reference_page() -> str:
    lines = [
        "# Options",
        "",
        "Written by `python -m runner.cli.help > docs/options.md`, from the same text as `--help`.",
    ]
    for title, options in _sections():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{key}` | `{_shown(default)}` | {_explained(rules).replace('<', '&lt;')} |"
            for key, default, rules in options
        ]
    return "\n".join(lines)


def _sections() -> Iterator[tuple[str, list[Option]]]:
    yield "General options", [option for option in walk(Config()) if "." not in option[0]]
    yield "The columns of your examples", _added(Columns, None, "columns")
    yield "Every backend", _added(BackendOptions, None, "backend")
    for name in registry.names(backends.__name__):
        if own := _added(backends.backend_class(name).Options, BackendOptions, "backend"):
            yield f"backend={name}", own
    yield "Every scenario", _added(ScenarioOptions, None, "scenario")
    for name in registry.names(scenarios.__name__):
        if own := _added(scenarios.scenario_class(name).Options, ScenarioOptions, "scenario"):
            yield f"scenario={name}", own
    yield "Hardware", _added(HardwareOptions, None, "hardware")
    yield "Every launcher but inline", _added(ProcessOptions, None, "launcher")
    yield "launcher=torchrun and launcher=slurm", _added(TorchrunOptions, ProcessOptions, "launcher")
    yield "launcher=slurm", _added(SlurmOptions, TorchrunOptions, "launcher")


def _added(schema: type, base: type | None, group: str) -> list[Option]:
    """The options that `schema` adds to `base`, or gives another default."""
    inherited = [(key, default) for key, default, _ in walk(base(), f"{group}.")] if base else []
    return [option for option in walk(schema(), f"{group}.") if option[:2] not in inherited]


def _explained(rules: Rules) -> str:
    if rules.choices:
        return f"{rules.help} Choices: {', '.join(rules.choices)}."
    return rules.help if rules.high is None else f"{rules.help} At most {rules.high:,}."


def _shown(value: Any) -> str:
    return value if value and isinstance(value, str) else json.dumps(value)


if __name__ == "__main__":
    print(reference_page())
