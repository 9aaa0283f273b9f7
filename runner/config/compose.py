"""Hydra composes the root config with the chosen preset of each group."""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

# Only this module uses Hydra's internals. hydra.compose needs the process-wide GlobalHydra, which a Hydra program that
# calls us has taken. hydra.initialize cannot put a source of our own on the search path. Only hydra.main has --info.
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.codec import JsonObject
from runner.config.presets import ROOT, Presets
from runner.config.user_root import as_layer
from runner.config.yaml_files import read_text, read_yaml
from runner.errors import UsageError
from runner.extras import require_extra
from runner.schema.root import GROUPS

HYDRA_LAUNCHER = "hydra/launcher"
HYDRA_SWEEPER = "hydra/sweeper"
HYDRA_GROUPS = (HYDRA_LAUNCHER, HYDRA_SWEEPER, f"{HYDRA_SWEEPER}/sampler")
# Hydra has no choice in this group until one is added.
CALLBACKS_GROUP = "hydra/callbacks"
# With --config-name: the provider of the presets, and the root that joins the user's config to ours.
_LAYERED = "runner and you"
_BOTH_ROOTS = "your_config_on_the_built_in_one"


class _PresetSource(ConfigSource):
    """Lets Hydra read presets through our `read_yaml`, in place of its own reader."""

    @staticmethod
    def scheme() -> str:
        return "preset"

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._file(config_path)
        header, content = self._get_header_dict(read_text(file)), read_yaml(file)
        if self.provider == _LAYERED and "/" not in config_path and file.stem != ROOT:
            content = as_layer(content, Presets([file.parent]))
        return ConfigResult(self.provider, str(file), OmegaConf.create(content), header)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for file in Path(self.path, config_path).iterdir():
            self._list_add_result(names, str(Path(config_path, file.name)), file.name, results_filter)
        return sorted(set(names))

    def _file(self, config_path: str) -> Path:
        file = Path(self.path, self._normalize_file_name(config_path))
        return file if file.exists() else file.with_suffix(".yml")


class Composer:
    def __init__(self, presets: Presets) -> None:
        self.presets = presets
        setup_globals()
        search_path = create_config_search_path(None)
        Plugins.instance().register(_PresetSource)
        # Prepended, since a folder added the usual way could not replace a built-in preset.
        for folder in reversed(presets.conf):
            search_path.prepend("runner" if presets.root == ROOT else _LAYERED, f"preset://{folder}")
        self._loader = ConfigLoaderImpl(search_path)
        self.root = ROOT if presets.root == ROOT else _BOTH_ROOTS
        if self.root != ROOT:
            ConfigStore.instance().store(_BOTH_ROOTS, {"defaults": [ROOT, presets.root, "_self_"]}, provider="runner")
        self._composed: dict[object, tuple[JsonObject, JsonObject]] = {}

    def compose(self, choices: dict[str, str], root: str | None = None) -> JsonObject:
        """The unresolved config for one preset of each group, with each preset's name filled in."""
        return copy.deepcopy(self._cached(choices, root or self.root)[0])

    def hydra_node(self, choices: dict[str, str]) -> JsonObject:
        """Hydra's own part of that config. It is shared, so do not change it."""
        return self._cached(choices, self.root)[1]

    def load(self, overrides: Sequence[str], root: str | None) -> DictConfig:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._loader.load_configuration(root, list(overrides), RunMode.RUN)
        except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
            reason = " ".join(str(error.__cause__ or error).split("Config search path")[0].split())
            if missing := reason.partition(f"Could not find '{HYDRA_LAUNCHER}/")[2].partition("'")[0]:
                _refuse_launcher(missing)
            if f"Could not find '{HYDRA_SWEEPER}/optuna'" in reason:
                require_extra("optuna", f"{HYDRA_SWEEPER}=optuna", UsageError)
            raise UsageError(f"The presets do not compose: {reason}") from error

    def info(self, topic: str, overrides: list[str]) -> str:
        """What Hydra's --info prints. Its logger would answer a closed pipe with a traceback for each line."""
        self.load(overrides, self.root)  # For our own words on a mistake.
        # Hydra prints by logging at the level DEBUG, which would also show how each preset was decoded.
        logging.getLogger("charset_normalizer").setLevel(logging.WARNING)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            Hydra("runner", self._loader).show_info(topic, self.root, overrides)
        return printed.getvalue()

    def _cached(self, choices: dict[str, str], root: str) -> tuple[JsonObject, JsonObject]:
        key = (root, *sorted(choices.items()))
        if key not in self._composed:
            self._composed[key] = self._compose(choices, root)
        return self._composed[key]

    def _compose(self, choices: dict[str, str], root: str) -> tuple[JsonObject, JsonObject]:
        tree = _plain(self.load(choice_overrides(choices), root))
        hydra = tree.pop("hydra")
        for group in GROUPS:
            section = tree.setdefault(group, {})
            if not isinstance(section, dict):
                raise UsageError(f"A file in conf/ sets {group} to {section!r}. Choose presets in its `defaults` list.")
            if group != "hardware" or not section.get("name"):
                section["name"] = hydra["runtime"]["choices"].get(group)
        launcher = hydra["launcher"]
        if launcher["_target_"].endswith(".SlurmLauncher"):
            if tree["launcher"].get("kind") != "slurm":
                if "launcher" in choices:
                    raise UsageError(
                        f"launcher={choices['launcher']} runs here, but {HYDRA_LAUNCHER} is Slurm. Drop one."
                    )
                return self._compose({**choices, "launcher": "slurm"}, root)
            defaults = _plain(self.load([f"{HYDRA_LAUNCHER}=submitit_slurm"], None))["hydra"]["launcher"]
            tree["launcher"]["submitit"] = {key: value for key, value in launcher.items() if value != defaults.get(key)}
        elif not launcher["_target_"].endswith(".BasicLauncher"):
            _refuse_launcher(hydra["runtime"]["choices"][HYDRA_LAUNCHER])
        return tree, hydra


def choice_overrides(choices: dict[str, str]) -> list[str]:
    known = (*GROUPS, *HYDRA_GROUPS, CALLBACKS_GROUP)
    return [f"{'' if group in known else '+'}{group}='{name}'" for group, name in choices.items()]


def _plain(config: Any) -> JsonObject:
    return cast("JsonObject", OmegaConf.to_container(config, enum_to_str=True))


def _refuse_launcher(name: str) -> NoReturn:
    if name == "submitit_slurm":
        require_extra("slurm", f"{HYDRA_LAUNCHER}={name}", UsageError)
    raise UsageError(
        f"{HYDRA_LAUNCHER}={name} is refused, since jobs that are timed side by side spoil each other's timings: even "
        "on cores of their own they share caches and memory. Use launcher=process, or launcher=slurm for many nodes."
    )
