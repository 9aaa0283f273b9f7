"""Hydra's own settings, `hydra.*`, from presets and from the command line. Jobs do not store them."""

import copy
import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from hydra.conf import JobConf
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.codec import JsonObject
from runner.config.arguments import as_data
from runner.config.overrides import UNSET
from runner.errors import UsageError
from runner.schema.option import leaves
from runner.schema.root import Config

# A variable with such a name must not be stored with a job's config.
SECRET = re.compile(r"(.*_)?(TOKEN|KEY|SECRET|PASSWORD|CREDENTIALS)(_ID)?", re.IGNORECASE)
_WORKING = re.compile(
    r"(mode|run\.dir|sweep\.(dir|subdir)|job\.(name|env_copy)|(callbacks|launcher|sweeper|job\.(env_set|config))\..+)"
)
# These ask for what happens anyway.
_AS_IT_IS = {"job.chdir": (None, False), "output_subdir": (None, ".hydra"), "verbose": (False,), "searchpath": ([],)}
_FILLED_IN = re.compile(r"(runtime|overrides)\..+|job\.(override_dirname|id|num|config_name)")
# What Hydra's own presets set, and which of them.
_DEFAULT_CHOICES = {f"hydra/{name}": "default" for name in ("help", "hydra_help", "hydra_logging", "job_logging")}
_DEFAULT_FOLDERS = {
    "run.dir": "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}",
    "sweep.dir": "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}",
    "sweep.subdir": "${hydra.job.num}",
}
_NO_EFFECT = "has no effect here. docs/sweeps.md lists the settings of Hydra's that do."


@dataclass
class HydraJob:
    """Hydra's part of one job's config."""

    # As the presets compose it. Jobs share it.
    composed: JsonObject
    # What the command line or a sweep preset sets, by dotted key without `hydra.`.
    given: JsonObject
    # The job's KEY=VALUE arguments, as Hydra would list them.
    overrides: list[str]
    number: int
    multirun: bool
    _preset: JsonObject = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._preset = dict(leaves({key: value for key, value in self.composed.items() if "logging" not in key}))
        for key, value in self.given.items():
            if not _works(key, value):
                raise UsageError(f"hydra.{key} {_NO_EFFECT}")

    def ignored(self) -> list[str]:
        """A sentence for each setting in a preset that does nothing. Presets are shared with other programs."""
        keys = [
            f"hydra.{key}"
            for key, value in self._preset.items()
            if not (_works(key, value) or _FILLED_IN.fullmatch(key) or key.startswith(("help.", "hydra_help.")))
        ]
        choices = self.composed["runtime"]["choices"]
        keys += [group for group, default in _DEFAULT_CHOICES.items() if choices.get(group, default) != default]
        secrets = filter(SECRET.fullmatch, self.composed["job"]["env_set"])
        return [f"{key} {_NO_EFFECT}" for key in keys] + [
            f"hydra.job.env_set.{name} is left out, since a job's config is stored. Export it in your shell."
            for name in secrets
        ]

    def as_our_settings(self) -> JsonObject:
        """What the presets' `hydra.*` settings mean in our own keys."""
        variables = self.composed["job"]["env_set"].items()
        settings: JsonObject = {f"env.{name}": value for name, value in variables if not SECRET.fullmatch(name)}
        if folder := self._changed("sweep.dir" if self.multirun else "run.dir"):
            settings["output_dir"] = folder
        return settings

    @property
    def has_callbacks(self) -> bool:
        return bool(self.composed["callbacks"]) or any(key.startswith("callbacks.") for key in self.given)

    def subdir(self, config: Config) -> str | None:
        """None unless the user has set hydra.sweep.subdir."""
        if not self.given.get("sweep.subdir", self._changed("sweep.subdir")):
            return None
        return str(resolved(self.whole_config(config), "hydra.sweep.subdir"))

    def whole_config(self, config: Config, folder: Path | None = None) -> DictConfig:
        """The job's config as Hydra would hand it to a callback."""
        node = self.node()
        if config.output_dir:
            node["run"]["dir"] = node["sweep"]["dir"] = as_data(config.output_dir)
        if folder:
            node["runtime"]["output_dir"] = as_data(str(folder.resolve()))
        return OmegaConf.create({"hydra": node} | as_data(dataclasses.asdict(config)))

    def node(self) -> JsonObject:
        node = copy.deepcopy(self.composed)
        for key, value in self.given.items():
            *path, last = key.split(".")
            section = node
            for part in path:
                section = section.setdefault(part, {})
            if value is UNSET:
                section.pop(last, None)
            else:
                section[last] = value
        job = node["job"]
        style = JobConf.JobConfig.OverrideDirname(**job["config"]["override_dirname"])
        named = sorted(line for line in self.overrides if line.partition("=")[0] not in style.exclude_keys)
        job["override_dirname"] = as_data(style.item_sep.join(line.replace("=", style.kv_sep, 1) for line in named))
        job |= {"num": self.number, "id": str(self.number)}
        if job["name"] in ("???", "UNKNOWN_NAME"):
            job["name"] = "runner"
        node["overrides"]["task"] = as_data(self.overrides)
        return node | {"mode": "MULTIRUN" if self.multirun else "RUN"}

    def _changed(self, key: str) -> str | None:
        return None if self._preset[key] == _DEFAULT_FOLDERS[key] else self._preset[key]


def resolved(config: DictConfig, key: str | None = None) -> Any:
    """`${hydra:...}` reads the config's own `hydra` section, since we may run inside another Hydra program."""
    OmegaConf.register_new_resolver(
        "hydra", lambda path, *, _root_: OmegaConf.select(_root_.hydra, path, throw_on_missing=True), replace=True
    )
    try:
        value = OmegaConf.select(config, key) if key else config
        return OmegaConf.to_container(cast("Any", value), resolve=True) if OmegaConf.is_config(value) else value
    except OmegaConfBaseException as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f"{error.full_key or key}: {reason}. Write \\${{ for a plain ${{.") from error
    finally:
        setup_globals()


def _works(key: str, value: Any) -> bool:
    return bool(_WORKING.fullmatch(key)) or value in _AS_IT_IS.get(key, ())
