"""From arguments and a sweep preset to one checked Config for each job."""

import dataclasses
import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.aliases import our_name
from runner.config.arguments import argument, as_data
from runner.config.checks import check_job
from runner.config.compose import HYDRA_LAUNCHER, Composer
from runner.config.idle import IdleOptions, ignored_options
from runner.config.naming import job_name
from runner.config.overrides import MAX_JOBS, UNSET, Axis, parse_override
from runner.config.presets import Presets
from runner.config.suites import Suites, choose
from runner.config.sweep_file import Settings, SweepFile, dotted, read_sweep
from runner.config.typed import blank_config, refuse_key, to_config
from runner.errors import UsageError
from runner.models.source import SUITE_PREFIX
from runner.schema.groups import InputShapes
from runner.schema.option import field_types, walk
from runner.schema.root import GROUPS, NOT_SETTINGS, Config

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
# Filled in from the presets: setting them would put a false label on a result.
_DERIVED = ("backend.name", "backend.runtime", "scenario.name", "scenario.kind", "launcher.name", "launcher.kind")
_LENGTH = "scenario.input_shapes.sequence_length"
# A gate stops as soon as its verdict is clear, so it can be given more time than other jobs.
_GATE_SECONDS = 120.0
_HYDRA_KEYS = {"hydra.run.dir": "output_dir", "hydra.sweep.dir": "output_dir"}


def expand(arguments: Sequence[str], presets: Presets, *, sweeping: bool) -> list[Config]:
    """Raises UsageError for the first mistake. Jobs that come out the same are one job."""
    sweeping = sweeping or any(argument.lstrip("+").startswith(("sweep=", "suite=")) for argument in arguments)
    sweeping = sweeping or "hydra.mode=MULTIRUN" in arguments
    given = [
        parse_override(argument, presets, sweeping=sweeping)
        for argument in arguments
        if argument != "hydra.mode=MULTIRUN"
    ]
    axes = {axis.key: axis for axis in given}
    builder = _Builder(presets)
    configs: dict[str, Config] = {}
    for name in axes.pop("sweep", Axis("sweep", [None])).values:
        sweep = SweepFile() if name is None else read_sweep(presets.find("sweep", name), presets)
        for settings in _with_models(_combinations(sweep, axes, len(configs)), builder.suites, axes):
            if config := builder.build({**settings, "sweep": name}, sweep.exclude):
                configs.setdefault(job_name(config), config)
    if not configs:
        raise UsageError("`exclude` leaves no job to run. Loosen it in the sweep preset.")
    builder.idle.refuse_unused()
    for key in _SWEEP_WIDE:
        if len({_lookup(config, key) for config in builder.built}) > 1:
            raise UsageError(f"{key.removesuffix('.kind')} must be the same for all jobs. Run a sweep for each value.")
    if builder.built[0].launcher.kind != "slurm":
        for key in axes:
            if key.startswith("hardware.slurm"):
                raise UsageError(f"{key} needs launcher=slurm; without it the jobs would run on this machine.")
    return list(configs.values())


def _combinations(sweep: SweepFile, given: dict[str, Axis], so_far: int) -> Iterator[Settings]:
    axes = [*(axis for axis in sweep.grid if axis.key not in given), *given.values()]
    _refuse_too_many(so_far + len(sweep.jobs) * math.prod(len(axis.values) for axis in axes))
    for job in sweep.jobs:
        for values in itertools.product(*(axis.values for axis in axes)):
            chosen = {axis.key: value for axis, value in zip(axes, values, strict=True)}
            # The later wins: the preset's settings, its grid, the listed job, the command line.
            layers = (sweep.settings, chosen, job, {key: chosen[key] for key in given})
            settings: Settings = {}
            for key, value in (item for layer in layers for item in layer.items()):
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


class _Builder:
    def __init__(self, presets: Presets) -> None:
        self.built: list[Config] = []
        self.idle = IdleOptions()
        self.suites = Suites(presets)
        self._presets = presets
        self._composer = Composer(presets)
        # Shared, so that ${now:...} is the same moment in every job.
        self._resolved: Any = None

    def build(self, settings: Settings, exclude: list[Settings]) -> Config | None:
        recipe = None
        if isinstance(model := settings.get("model"), str) and model.startswith(SUITE_PREFIX):
            member = self.suites.member(model)
            recipe, settings = member.recipe, member.settings | settings | {"model": member.model}
        choices = {key: self._choice(key, value) for key, value in settings.items() if self._chooses(key, value)}
        values = dotted({key: value for key, value in settings.items() if key not in choices})
        tree = self._composer.compose(choices)
        for key, value in values.items():
            _assign(tree, _own_key(key), value)
        if any(_matches(rule, tree) for rule in exclude):
            return None
        config = to_config(self._resolve(tree))
        config.recipe = recipe
        if recipe is None and config.model.startswith(SUITE_PREFIX):
            raise UsageError(f"model={config.model}: name a suite's model on the command line or in a sweep preset.")
        _imply(config, values)
        check_job(config)
        self.idle.clear(config)
        overridden = config.reference is not None or any(key.startswith("backend.") for key in values)
        config.baseline_backend = self._baseline(config, tree, overridden)
        if config.fail_over is not None and config.baseline_backend is None:
            raise UsageError(
                f"--fail-over: backend={config.backend.name} is its own baseline, so there is nothing to judge it "
                "against. Add baseline_model=OLD_MODEL or baseline_python=OLD_ENVIRONMENT."
            )
        config.arguments = _arguments(choices, values, config)
        config.idle_options += ignored_options(config)
        self.built.append(config)
        return config

    def _chooses(self, key: str, value: Any) -> bool:
        """The user's conf/ may have groups of its own. Another project's conf/model/ must not take over `model`."""
        own_group = key not in ("hydra", *field_types(Config)) and self._presets.is_group(key)
        return (key in (*GROUPS, HYDRA_LAUNCHER) or own_group) and not isinstance(value, dict)

    def _choice(self, group: str, name: Any) -> str:
        if name is UNSET:
            raise UsageError(f"~{group}: every job needs a {group}. Leave it out for the default.")
        return str(name) if group == HYDRA_LAUNCHER else self._presets.find(group, name).stem

    def _baseline(self, config: Config, tree: Settings, overridden: bool) -> Settings | None:
        if config.baseline == "none":
            return None
        if config.baseline == "self" and "self" not in self._presets.files("backend"):
            return dataclasses.asdict(config.backend)
        config.baseline = self._presets.find("backend", config.baseline, "baseline").stem
        preset = self._composer.compose({"backend": config.baseline})["backend"]
        theirs = to_config(self._resolve({**tree, "backend": preset}))
        _imply(theirs, {})
        options = theirs.backend
        options.validate()
        if options == config.backend and not overridden and not (config.baseline_python or config.baseline_model):
            return None
        return dataclasses.asdict(options)

    def _resolve(self, tree: Settings) -> Settings:
        if "${" not in str(tree):
            return tree
        try:
            config = OmegaConf.create(_merged(dataclasses.asdict(blank_config(tree)), tree))
            if self._resolved is not None:
                OmegaConf.copy_cache(self._resolved, config)
            self._resolved = config
            return cast("Settings", OmegaConf.to_container(config, resolve=True))
        except OmegaConfBaseException as error:
            reason = str(error).splitlines()[0]
            raise UsageError(f"{error.full_key}: {reason}. Write \\${{ for a plain ${{.") from error


def _imply(config: Config, given: Settings) -> None:
    for name, value in config.backend.implied().items():
        if f"backend.{name}" not in given:
            setattr(config.backend, name, value)
    if config.fail_over is not None and "scenario.max_duration" not in given:
        config.scenario.max_duration = max(config.scenario.max_duration, _GATE_SECONDS)
    if config.inputs is not None and config.own_lengths is None:
        length = config.scenario.input_shapes.sequence_length
        config.own_lengths = _LENGTH not in given and length == InputShapes.sequence_length


def _arguments(choices: Settings, values: Settings, config: Config) -> list[str]:
    """Without what cannot change its result, so that they hold no output folder."""
    unimportant = tuple(f"{key}." for key, _, rules in walk(config) if not rules.identity)
    left_out = (*unimportant, *(f"{key}." for key in config.idle_options), "hydra.")
    return [
        f"~{key}" if value is UNSET else argument(key, value)
        for key, value in ({"model": values.get("model", as_data(config.model))} | choices | values).items()
        if not f"{key}.".startswith(left_out)
    ]


def _own_key(key: str) -> str:
    if key in _DERIVED or key.startswith(NOT_SETTINGS):
        raise UsageError(f"{key} is set by the presets. Use {our_name(key) or key.partition('.')[0] + '=PRESET'}.")
    if key.startswith("hydra.launcher."):
        return key.replace("hydra.launcher", "launcher.submitit", 1)
    if key.startswith(("hydra.", "hydra/")) and key not in _HYDRA_KEYS:
        raise UsageError(
            f"{key} has no effect here. Of Hydra's own settings, "
            "hydra/launcher, hydra.launcher.* and hydra.sweep.dir do."
        )
    return _HYDRA_KEYS.get(key, key)


def _assign(tree: Settings, key: str, value: Any) -> None:
    *path, last = key.split(".")
    section = tree
    for part in path:
        if not isinstance(section.get(part), dict):
            section[part] = {}
        section = section[part]
    if value is not UNSET:
        section[last] = _merged(section.get(last), value)
    elif section.pop(last, UNSET) is UNSET and key not in dotted(dataclasses.asdict(config := blank_config(tree))):
        refuse_key(key, config, tree)


def _merged(base: Any, update: Any) -> Any:
    if not isinstance(update, dict):
        return update
    base = base if isinstance(base, dict) else {}
    return base | {key: _merged(base.get(key), value) for key, value in update.items()}


def _matches(rule: Settings, tree: Settings) -> bool:
    """Judged before validation, since a combination may be excluded for being invalid."""
    blank = blank_config(tree)
    flat = dotted(_merged(dataclasses.asdict(blank), tree)) | {group: tree[group]["name"] for group in GROUPS}
    for key in rule:
        # Another backend may have the key.
        if key not in flat and not key.startswith("backend."):
            refuse_key(key, blank, tree)
    return all(
        key in flat
        and str(flat[key]).lower() in [str(item).lower() for item in (wanted if isinstance(wanted, list) else [wanted])]
        for key, wanted in rule.items()
    )


def _lookup(config: Config, key: str) -> Any:
    value: Any = config
    for part in key.split("."):
        value = getattr(value, part, None)
    return value
