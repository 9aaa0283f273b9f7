"""The main command: one job, a sweep or a search."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from runner.cli import hydra_flags
from runner.cli.flag_types import percentage, share
from runner.cli.help import topic_text
from runner.cli.parser import Parser
from runner.cli.usage import OVERVIEW
from runner.config.expand import expand_request
from runner.config.presets import ROOT, Presets
from runner.config.request import read_request
from runner.errors import UsageError
from runner.schema.root import Config


def run(arguments: Sequence[str]) -> int:
    given = _parser().parse_intermixed_args(arguments)
    presets = Presets(given.config_dir, given.config_name)
    if given.help:
        print("\n\n".join(topic_text(topic, presets) for topic in given.overrides) or OVERVIEW)
        return 0
    if given.shell_completion:
        hydra_flags.complete(given.shell_completion, presets)
        return 0
    if given.package and not given.cfg:
        raise UsageError("--package chooses a part of what --cfg prints. Add --cfg job.")
    gate = [] if given.fail_over is None else [f"fail_over={given.fail_over:.6f}"]
    request = read_request([*given.overrides, *gate], presets, sweeping=given.multirun)
    if given.info:
        hydra_flags.print_info(request, given.info)
        return 0
    search = None
    if request.sweeper is not None:
        from runner.runs.sweep.search import Search

        search = Search(request)
    jobs = search.corners if search else expand_request(request)
    is_gate = _is_gate(given, jobs.configs)
    if given.cfg:
        hydra_flags.print_configs(jobs, given.cfg, given.package)
        return 0

    # The imports are late, so that --help, a refusal and a dry run load only what they need.
    if jobs.configs[0].dry_run:
        from runner.runs.dry_run import dry_run

        return dry_run(jobs)

    from runner.cli.gate import finish_gate
    from runner.results.verdicts.gate import Thresholds
    from runner.runs.run_sweep import run_sweep

    if not is_gate:
        return run_sweep(search or jobs, arguments)
    limits = Thresholds(
        jobs.configs[0].fail_over, min_agreement=given.min_agreement, max_accuracy_drop=given.max_accuracy_drop
    )
    return run_sweep(
        search or jobs, arguments, lambda reports, folder: finish_gate(reports, limits, given.strict, folder)
    )


def _is_gate(given: argparse.Namespace, configs: Sequence[Config]) -> bool:
    """Raises UsageError for a flag of a gate that these jobs could not honour."""
    on_answers = given.min_agreement is not None or given.max_accuracy_drop is not None
    if not on_answers:
        if given.strict and configs[0].fail_over is None:
            raise UsageError("--strict needs --fail-over, such as --fail-over 5%. Add that, or drop it.")
        return configs[0].fail_over is not None
    flag = "--min-agreement" if given.max_accuracy_drop is None else "--max-accuracy-drop"
    for config in configs:
        if config.fail_over is None and not (config.baseline_model or config.baseline_python):
            raise UsageError(
                f"{flag} compares a new model with an old one. Add baseline=self with baseline_model=OLD_MODEL or "
                "baseline_python=OLD_ENVIRONMENT. To choose a model within that limit, use `decide` or `recommend`."
            )
        if not config.check or config.scenario.kind == "training":
            raise UsageError(f"{flag} needs answers to compare, and check=false and training give none. Drop one.")
        if given.max_accuracy_drop is not None and not config.inputs:
            raise UsageError("--max-accuracy-drop needs examples with labels. Add inputs=FILE.")
        if not config.waits:
            raise UsageError(f"{flag} needs the jobs to end, and launcher.wait=false does not wait. Drop one.")
    return True


def _parser() -> Parser:
    parser = Parser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--cfg", choices=["job", "hydra", "all"])
    parser.add_argument("--package")
    parser.add_argument("--config-dir", "--config-path", type=Path, action="append", default=[])
    parser.add_argument("--config-name", default=ROOT)
    parser.add_argument("--info", nargs="?", const="all", choices=hydra_flags.INFO_TOPICS)
    parser.add_argument("-sc", dest="shell_completion")
    parser.add_argument("--fail-over", type=percentage)
    parser.add_argument("--min-agreement", type=share)
    parser.add_argument("--max-accuracy-drop", type=share)
    parser.add_argument("--strict", action="store_true")
    return parser
