"""From one job's settings to its checked Config."""

import dataclasses
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.codec import field_types
from runner.config.aliases import our_name
from runner.config.arguments import argument, as_data
from runner.config.checks import check_job
from runner.config.compose import CALLBACKS_GROUP, HYDRA_GROUPS, Composer
from runner.config.hydra_settings import HydraJob, resolved
from runner.config.idle import IdleOptions
from runner.config.keys import refuse_key
from runner.config.overrides import UNSET
from runner.config.presets import ROOT, Presets
from runner.config.suites import Suites
from runner.config.sweep_file import Settings, dotted
from runner.config.typed import blank_config, to_config
from runner.errors import UsageError
from runner.job.job import ignored_options
from runner.models.source import SUITE_PREFIX
from runner.schema.groups import InputShapes
from runner.schema.load import LoadOptions
from runner.schema.option import walk
from runner.schema.root import GROUPS, NOT_SETTINGS, Config

# Filled in from the presets: setting them would put a false label on a result.
_DERIVED = ("backend.name", "backend.runtime", "scenario.name", "scenario.kind", "launcher.name", "launcher.kind")
_LENGTH = "scenario.input_shapes.sequence_length"
# A gate stops as soon as its verdict is clear, so it can be given more time than other jobs.
_GATE_SECONDS = 120.0
# The start of one of Hydra's keys, and ours for it.
_HYDRA_KEYS = {
    "hydra.run.dir": "output_dir",
    "hydra.sweep.dir": "output_dir",
    "hydra.launcher.": "launcher.submitit.",
    "hydra.job.env_set.": "env.",
}


class Builder:
    def __init__(self, presets: Presets, composer: Composer) -> None:
        self.built: list[Config] = []
        self.idle = IdleOptions()
        self.suites = Suites(presets)
        self._presets = presets
        self.composer = composer
        # Shared, so that ${now:...} is the same moment in every job.
        self._resolved: Any = None

    def build(
        self, settings: Settings, exclude: list[Settings], number: int, multirun: bool
    ) -> tuple[Config, HydraJob] | None:
        """None for a job that is excluded. `number` is its place in the sweep."""
        recipe = None
        model = settings.get("model")
        if isinstance(model, str) and model.startswith(SUITE_PREFIX):
            member = self.suites.member(model)
            recipe = member.recipe
            settings = member.settings | settings | {"model": member.model}
        choices = self.choices(settings)
        values = dotted({key: value for key, value in settings.items() if key not in choices})
        tree = self.composer.compose(choices)
        our_keys = {key: _our_key(key) for key in values}
        values = self.idle.without_other_servers(values, tree["backend"].get("runtime"))
        for_hydra = {key.removeprefix("hydra."): values[key] for key in values if our_keys[key].startswith("hydra.")}
        hydra = HydraJob(self.composer.hydra_node(choices), for_hydra, _overrides(choices | values), number, multirun)
        for key, value in hydra.as_our_settings().items():
            if key != "output_dir" or tree.get(key) is None:
                _assign(tree, key, value)
        for key, value in values.items():
            if not our_keys[key].startswith("hydra."):
                _assign(tree, our_keys[key], value)
        if any(_matches(rule, tree) for rule in exclude):
            return None
        config = to_config(self._resolve(tree, hydra))
        config.recipe = recipe
        if recipe is None and config.model.startswith(SUITE_PREFIX):
            raise UsageError(f"model={config.model}: name a suite's model on the command line or in a sweep preset.")
        _imply(config, values)
        check_job(config)
        self.idle.clear(config)
        overridden = config.reference is not None or any(key.startswith("backend.") for key in values)
        overridden |= isinstance(config.scenario, LoadOptions)  # Its replicas cannot stand in for the baseline.
        config.baseline_backend = self._baseline(config, tree, hydra, overridden)
        if config.fail_over is not None and config.baseline_backend is None:
            raise UsageError(
                f"--fail-over: backend={config.backend.name} is its own baseline, so there is nothing to judge it "
                "against. Add baseline_model=OLD_MODEL or baseline_python=OLD_ENVIRONMENT."
            )
        config.arguments = _arguments(choices, values, config)
        config.idle_options += ignored_options(config)
        self.built.append(config)
        return config, hydra

    def choices(self, settings: Settings) -> dict[str, str]:
        """Those of the settings that choose a preset."""
        return {key: self._choice(key, value) for key, value in settings.items() if self._chooses(key, value)}

    def _chooses(self, key: str, value: Any) -> bool:
        """The user's conf/ may have groups of its own. Another project's conf/model/ must not take over `model`."""
        is_users_group = key not in ("hydra", *field_types(Config)) and self._presets.is_group(key)
        return (key in (*GROUPS, *HYDRA_GROUPS, CALLBACKS_GROUP) or is_users_group) and not isinstance(value, dict)

    def _choice(self, group: str, name: Any) -> str:
        if name is UNSET:
            raise UsageError(f"~{group}: every job needs a {group}. Leave it out for the default.")
        return str(name) if group.startswith("hydra/") else self._presets.find(group, name).stem

    def _baseline(self, config: Config, tree: Settings, hydra: HydraJob, overridden: bool) -> Settings | None:
        if config.baseline == "none":
            return None
        if config.baseline == "self" and "self" not in self._presets.files("backend"):
            return dataclasses.asdict(config.backend)
        config.baseline = self._presets.find("backend", config.baseline, "baseline").stem
        preset = self.composer.compose({"backend": config.baseline}, ROOT)["backend"]
        baseline = to_config(self._resolve({**tree, "backend": preset}, hydra))
        _imply(baseline, {})
        options = baseline.backend
        options.validate()
        if options == config.backend and not overridden and not (config.baseline_python or config.baseline_model):
            return None
        return dataclasses.asdict(options)

    def _resolve(self, tree: Settings, hydra: HydraJob) -> Settings:
        text = str(tree)
        if "${" not in text:
            return tree
        known = {key: hydra.node()[key] for key in ("job", "runtime", "overrides", "mode")} if "hydra" in text else {}
        try:
            config = OmegaConf.create(_merged(dataclasses.asdict(blank_config(tree)), tree) | {"hydra": known})
        except OmegaConfBaseException as error:
            raise UsageError(f"{error.full_key}: {str(error).splitlines()[0]}. Write \\${{ for a plain ${{.") from error
        if self._resolved is not None:
            OmegaConf.copy_cache(self._resolved, config)
        self._resolved = config
        return {key: value for key, value in resolved(config).items() if key != "hydra"}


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
    left_out = (*unimportant, *(f"{key}." for key in config.idle_options), "hydra.", "hydra/sweeper", CALLBACKS_GROUP)
    values = values | {f"env.{name}": as_data(value) for name, value in config.env.items()}
    return [
        f"~{key}" if value is UNSET else argument(key, value)
        for key, value in ({"model": values.get("model", as_data(config.model))} | choices | values).items()
        if not f"{key}.".startswith(left_out)
    ]


def _our_key(key: str) -> str:
    if key in _DERIVED or key.startswith(NOT_SETTINGS):
        raise UsageError(f"{key} is set by the presets. Use {our_name(key) or key.partition('.')[0] + '=PRESET'}.")
    if key.startswith("hydra/"):
        raise UsageError(f"{key} has no effect here. Of Hydra's own groups, {', '.join(HYDRA_GROUPS[:2])} do.")
    for start, ours in _HYDRA_KEYS.items():
        if key.startswith(start):
            return ours + key.removeprefix(start)
    return key


def _overrides(settings: Settings) -> list[str]:
    """As Hydra's `override_dirname` lists them: without its own settings, which include the output folder."""
    overrides = []
    for key, value in settings.items():
        if key.startswith(("hydra.", "hydra/", "output_dir")) or (key == "sweep" and value is None):
            continue
        if value is UNSET:
            overrides.append(f"~{key}")
        elif isinstance(value, str):
            overrides.append(f"{key}={value}")
        else:
            overrides.append(argument(key, value))
    return overrides


def _assign(tree: Settings, key: str, value: Any) -> None:
    *path, last = key.split(".")
    section = tree
    for part in path:
        if not isinstance(section.get(part), dict):
            section[part] = {}
        section = section[part]
    if value is not UNSET:
        section[last] = _merged(section.get(last), value)
    elif last in section:
        del section[last]
    else:
        blank = blank_config(tree)
        if key not in dotted(dataclasses.asdict(blank)):
            refuse_key(key, blank, tree["backend"].get("name"))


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
            refuse_key(key, blank, tree["backend"].get("name"))
    return all(key in flat and _is_among(flat[key], wanted) for key, wanted in rule.items())


def _is_among(value: Any, wanted: Any) -> bool:
    """`wanted` is one value or a list of them. Neither is typed yet, so they are compared as text."""
    listed = wanted if isinstance(wanted, list) else [wanted]
    return any(str(value).lower() == str(item).lower() for item in listed)
