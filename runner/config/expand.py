"""From arguments and a sweep preset to one checked Config for each job."""

import copy
import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runner.config.builder import Builder
from runner.config.hydra_settings import HydraJob
from runner.config.naming import job_name
from runner.config.overrides import MAX_JOBS, UNSET, Axis
from runner.config.presets import Presets
from runner.config.request import Request, read_request
from runner.config.suites import Suites, choose
from runner.config.sweep_file import Settings, SweepFile, read_sweep
from runner.errors import UsageError
from runner.schema.root import Config

# One value for the whole sweep.
_SWEEP_WIDE = (
    "output_dir",
    "push_to",
    "dry_run",
    "fail_fast",
    "fail_over",
    "verbose",
    "launcher.kind",
    "launcher.wait",
)


@dataclass(frozen=True)
class Expansion:
    configs: list[Config]
    # One for each config.
    hydra: list[HydraJob]


def expand(arguments: Sequence[str], presets: Presets, *, sweeping: bool) -> list[Config]:
    """Raises UsageError for the first mistake. Jobs that come out the same are one job."""
    return expand_request(read_request(arguments, presets, sweeping=sweeping)).configs


def expand_request(
    request: Request, *, first_number: int = 0, trial: bool = False, preset: SweepFile | None = None
) -> Expansion:
    """A `trial` is one job of a search. Its idle options may serve another, so they are not refused.

    `preset` stands in where the request names no sweep.
    """
    presets, builder = request.presets, Builder(request.presets, request.composer)
    if request.sweeper is not None and not trial:
        raise UsageError("hydra/sweeper=optuna chooses its jobs as it goes. Run it from the command line.")
    axes = {axis.key: axis for axis in (request.axis(argument) for argument in request.arguments)}
    jobs: dict[str, tuple[Config, HydraJob]] = {}
    for name in axes.pop("sweep", Axis("sweep", [None])).values:
        sweep = copy.deepcopy(preset or SweepFile()) if name is None else read_sweep(name, presets)
        if not trial:
            sweep.grid += [request.axis(argument) for argument in (*request.params, *sweep.params)]
        for settings in _with_models(_combinations(sweep, axes, len(jobs)), builder.suites, axes):
            number = first_number + len(jobs)
            if built := builder.build({**settings, "sweep": name}, sweep.exclude, number, request.sweeping):
                jobs.setdefault(job_name(built[0]), built)
    if not jobs:
        raise UsageError("`exclude` leaves no job to run. Loosen it in the sweep preset.")
    if not trial:
        builder.idle.refuse_unused()
        if builder.built[0].objective is not None:
            raise UsageError("objective is what a search improves. Add hydra/sweeper=optuna, or drop it.")
    for key in _SWEEP_WIDE:
        if len({_lookup(config, key) for config in builder.built}) > 1:
            raise UsageError(f"{key.removesuffix('.kind')} must be the same for all jobs. Run a sweep for each value.")
    if builder.built[0].launcher.kind != "slurm":
        for key in axes:
            if key.startswith("hardware.slurm"):
                raise UsageError(f"{key} needs launcher=slurm; without it the jobs would run on this machine.")
    return Expansion([config for config, _ in jobs.values()], [hydra for _, hydra in jobs.values()])


def _combinations(sweep: SweepFile, given: dict[str, Axis], so_far: int) -> Iterator[Settings]:
    from_preset = {axis.key: axis for axis in sweep.grid if axis.key not in given}
    axes = [*from_preset.values(), *given.values()]
    _refuse_too_many(so_far + len(sweep.jobs) * math.prod(len(axis.values) for axis in axes))
    for job in sweep.jobs:
        for values in itertools.product(*(axis.values for axis in axes)):
            chosen = {axis.key: value for axis, value in zip(axes, values, strict=True)}
            # The later wins: the preset's settings, its grid, the listed job, the command line.
            layers = (sweep.settings, chosen, job, {key: chosen[key] for key in given})
            settings: Settings = {}
            for layer in layers:
                for key, value in layer.items():
                    # Settings are applied in order, so one that is given again moves to the end.
                    settings.pop(key, None)
                    settings[key] = value
            yield settings


def _refuse_too_many(jobs: int) -> None:
    if jobs > MAX_JOBS:
        raise UsageError(
            f"This sweep has more than the limit of {MAX_JOBS:,} jobs. Split it; the parts can share a folder."
        )


def _with_models(jobs: Iterable[Settings], suites: Suites, given: Container[str]) -> list[Settings]:
    """A job that names a suite becomes one for each chosen model. Each model's jobs run together."""
    if "suite" in given and "model" in given:
        raise UsageError("suite and model both name the models. Drop one; models=NAME chooses from a suite.")
    numbered: list[tuple[int, Settings]] = []
    for settings in jobs:
        suite = None if "model" in given else settings.get("suite")
        if suite in (None, UNSET):
            if settings.get("models") not in (None, UNSET) and ("models" in given or "model" not in given):
                raise UsageError("models chooses from a suite. Add suite=NAME, or use model=A,B with -m.")
            numbered.append((0, {key: value for key, value in settings.items() if key not in ("suite", "models")}))
            continue
        members, wanted = suites.members(suite), settings.get("models")
        for number in choose(members, None if wanted is UNSET else wanted):
            numbered.append((number, members[number].settings | settings | {"model": members[number].model}))
        _refuse_too_many(len(numbered))
    return [settings for _, settings in sorted(numbered, key=lambda pair: pair[0])]


def _lookup(config: Config, key: str) -> Any:
    value: Any = config
    for part in key.split("."):
        value = getattr(value, part, None)
    return value
