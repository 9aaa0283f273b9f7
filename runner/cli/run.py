"""The main command: one job or a sweep."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import yaml

from runner.cli.help import help_text
from runner.cli.parser import Parser
from runner.cli.values import percentage
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.errors import UsageError


def run(arguments: Sequence[str]) -> int:
    parser = Parser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("--resolve", action="store_true")  # What --cfg prints always is.
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[])
    parser.add_argument("--fail-over", type=percentage)
    parser.add_argument("--strict", action="store_true")
    given = parser.parse_intermixed_args(arguments)
    if given.help:
        print(help_text())
        return 0
    for folder in given.config_dir:
        if not folder.is_dir():
            raise UsageError(f"--config-dir {folder} is no folder. Check the path.")
    gate = [] if given.fail_over is None else [f"fail_over={given.fail_over:.6f}"]
    configs = expand([*given.overrides, *gate], Presets(given.config_dir), sweeping=given.multirun)
    if (threshold := configs[0].fail_over) is None and given.strict:
        raise UsageError("--strict needs --fail-over, such as --fail-over 5%. Add that, or drop it.")
    if given.cfg:
        texts = (yaml.safe_dump(dataclasses.asdict(config), sort_keys=False, allow_unicode=True) for config in configs)
        print(
            "---\n".join(f"# {job_name(config)}\n{text}" for config, text in zip(configs, texts, strict=True)), end=""
        )
        return 0

    from runner.api.sweep import run_sweep
    from runner.cli.gate import finish_gate

    if threshold is None:
        return run_sweep(configs, arguments)
    return run_sweep(configs, arguments, lambda reports, folder: finish_gate(reports, threshold, given.strict, folder))
