"""Which preset suits a model and its hardware, and which of its lines the command leaves."""

import itertools
from collections.abc import Iterator

from runner.config.overrides import Axis
from runner.config.sweep_file import Settings
from runner.config.typed import SPELLINGS
from runner.errors import JobError, UsageError
from runner.job import identify
from runner.job.context import Context, SweepResources
from runner.job.job import resolve
from runner.job.prepare import check_size
from runner.job.shipping.interface import ReadGenerationConfig
from runner.job.worker.prepare import CanGenerate, IsDecoder
from runner.models.source import GRAPHS
from runner.runs.race.refusals import check_launcher
from runner.schema.root import Config

# The keys that tell a preset's lines apart, each with its value where a line lacks it.
VARIANT = {"backend": "pytorch", "backend.quantization": "none", "backend.dtype": "float32"}


def preset_for(config: Config, has_scenario: bool, resources: SweepResources) -> str:
    check_launcher(config)
    context = Context(resolve(config), resources)
    on_gpu = "" if config.hardware.device == "cpu" else "-gpu"
    generates = config.scenario.kind == "generation"
    if (has_scenario and not generates) or context.job.original.spec.source.kind in GRAPHS:
        return f"decide{on_gpu}"
    try:
        with context.held:
            check_size(context)
            spec = identify.fetch(context, context.job.original, weights=False)
            if not (generates or (spec.source.kind != "function" and context.ask_once(CanGenerate(spec)))):
                return f"decide{on_gpu}"
            if on_gpu or context.ask_once(IsDecoder(spec)):
                return f"decide-generation{on_gpu}"
            is_whisper = spec.source.kind != "function" and context.ask_once(ReadGenerationConfig(spec)).whisper
            return "decide-whisper" if is_whisper else "decide-seq2seq"
    except JobError as error:
        raise UsageError(f"model={config.model}: {error}", extra=error.extra) from error


def narrowed(lines: list[Settings], given: dict[str, Axis]) -> list[Settings]:
    """The lines that have the given values. Values that no line has are tried on each backend that is left."""
    keys = [key for key in VARIANT if key in given]

    def value(given: object) -> str:
        return SPELLINGS.get(str(given).lower(), str(given).lower())

    def matching(wanted: Settings) -> Iterator[Settings]:
        found = [
            line for line in lines if all(value(line.get(key, VARIANT[key])) == value(wanted[key]) for key in keys)
        ]
        backends = dict.fromkeys(line.get("backend", VARIANT["backend"]) for line in lines)
        yield from found or ({"backend": name} | wanted for name in backends)

    combinations = itertools.product(*(given[key].values for key in keys))
    return [line for values in combinations for line in matching(dict(zip(keys, values, strict=True)))]
