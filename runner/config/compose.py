"""Hydra composes the root config with the chosen preset of each group."""

import copy
import warnings
from pathlib import Path
from typing import cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.codec import JsonObject
from runner.config.presets import Presets
from runner.config.yaml_files import read_text, read_yaml
from runner.errors import UsageError
from runner.extras import missing_extra
from runner.schema.root import GROUPS

# Not config.yaml: a user's own file of that name would replace it.
ROOT = "benchmark"
HYDRA_LAUNCHER = "hydra/launcher"


class _PresetSource(FileConfigSource):
    """Lets Hydra read presets through our `read_yaml`, in place of its own reader."""

    @staticmethod
    def scheme() -> str:
        return "preset"

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def load_config(self, config_path: str) -> ConfigResult:
        file = self._file(config_path)
        header = self._get_header_dict(read_text(file))
        return ConfigResult(self.provider, str(file), OmegaConf.create(read_yaml(file)), header)

    def _file(self, config_path: str) -> Path:
        file = Path(self.path, self._normalize_file_name(config_path))
        return file if file.exists() else file.with_suffix(".yml")


class Composer:
    def __init__(self, presets: Presets) -> None:
        self.presets = presets
        setup_globals()
        search_path = create_config_search_path(None)
        SourcesRegistry.instance().register(_PresetSource)
        # Prepended, since a folder added the usual way could not replace a built-in preset.
        for folder in reversed(presets.conf):
            search_path.prepend("runner", f"preset://{folder}")
        self._loader = ConfigLoaderImpl(search_path)
        self._composed: dict[tuple[tuple[str, str], ...], JsonObject] = {}

    def compose(self, choices: dict[str, str]) -> JsonObject:
        """The unresolved config for one preset of each group, with each preset's name filled in."""
        key = tuple(sorted(choices.items()))
        if key not in self._composed:
            self._composed[key] = self._compose(choices)
        return copy.deepcopy(self._composed[key])

    def _compose(self, choices: dict[str, str]) -> JsonObject:
        if choices.get(HYDRA_LAUNCHER, "").startswith("submitit") and (remedy := missing_extra("slurm")):
            raise UsageError(f"{HYDRA_LAUNCHER}={choices[HYDRA_LAUNCHER]} {remedy}")
        tree = self._load(choices)
        hydra = tree.pop("hydra")
        for group in GROUPS:
            section = tree.setdefault(group, {})
            if not isinstance(section, dict):
                raise UsageError(f"A file in conf/ sets {group} to {section!r}. Choose presets in its `defaults` list.")
            section["name"] = (group == "hardware" and section.get("name")) or hydra["runtime"]["choices"].get(group)
        launcher = hydra["launcher"]
        if launcher["_target_"].endswith(".SlurmLauncher"):
            if tree["launcher"].get("kind") != "slurm":
                if "launcher" in choices:
                    raise UsageError(
                        f"launcher={choices['launcher']} runs here, but {HYDRA_LAUNCHER} is Slurm. Drop one."
                    )
                return self._compose({**choices, "launcher": "slurm"})
            defaults = self._load({HYDRA_LAUNCHER: "submitit_slurm"}, root=None)["hydra"]["launcher"]
            tree["launcher"]["submitit"] = {key: value for key, value in launcher.items() if value != defaults.get(key)}
        elif not launcher["_target_"].endswith(".BasicLauncher"):
            raise UsageError(
                f"{HYDRA_LAUNCHER}={hydra['runtime']['choices'][HYDRA_LAUNCHER]} is refused, since jobs that share a "
                "machine spoil each other's timings. Use launcher=process or launcher=slurm."
            )
        return tree

    def _load(self, choices: dict[str, str], root: str | None = ROOT) -> JsonObject:
        overrides = [
            f"{'' if group in (*GROUPS, HYDRA_LAUNCHER) else '+'}{group}='{name}'" for group, name in choices.items()
        ]
        try:
            with warnings.catch_warnings(action="ignore"):
                config = self._loader.load_configuration(root, overrides, RunMode.RUN)
        except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
            reason = str(error.__cause__ or error).split("Config search path")[0]
            raise UsageError(f"The presets do not compose: {' '.join(reason.split())}") from error
        return cast("JsonObject", OmegaConf.to_container(config, enum_to_str=True))
