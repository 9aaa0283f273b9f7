"""A preset from sweeps/: plain settings, a `grid`, a list of `jobs`, combinations to `exclude`, and what to `tune`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.codec import JsonObject
from runner.config.keys import full_key, with_full_key
from runner.config.overrides import Axis
from runner.config.presets import Presets
from runner.config.yaml_files import read_yaml
from runner.errors import UsageError

Settings = JsonObject

# Options whose value is itself a mapping.
_MAPPINGS = (
    "forward_kwargs",
    "scenario.generate_kwargs",
    "hydra.launcher.additional_parameters",
    "hydra.sweeper.params",
)


@dataclass
class SweepFile:
    settings: Settings = field(default_factory=dict)
    grid: list[Axis] = field(default_factory=list)
    jobs: list[Settings] = field(default_factory=lambda: [{}])
    exclude: list[Settings] = field(default_factory=list)
    params: list[str] = field(default_factory=list)
    # For `decide`, which tries these one at a time.
    tune: list[Axis] = field(default_factory=list)


def read_sweep(name: str, presets: Presets) -> SweepFile:
    path = presets.find("sweep", name)
    content = read_yaml(path)
    if not content:
        raise UsageError(f"{path} is empty. Give it settings, a `grid` or `jobs`.")
    sweep = SweepFile(grid=_axes(path, content, "grid", presets), tune=_axes(path, content, "tune", presets))
    sweep.jobs = [_by_full_key(job, presets) for job in _entries(path, content, "jobs")] or [{}]
    sweep.exclude = [_by_full_key(rule, presets) for rule in _entries(path, content, "exclude")]
    # Hydra's own ways to write the same.
    sweep.settings = _group_choices(path, content.pop("defaults", None) or []) | _by_full_key(content, presets)
    sweep.settings.pop("hydra.mode", None)
    params = sweeper_params(sweep.settings.pop("hydra.sweeper.params", None))
    sweep.params = [with_full_key(text, presets) for text in params]
    return sweep


def sweeper_params(params: Any) -> list[str]:
    """hydra.sweeper.params, as KEY=VALUES arguments."""
    if not isinstance(params or {}, dict):
        raise UsageError("hydra.sweeper.params must map each key to its values, such as `seed: 1,2`.")
    return [f"{key}={text}" for key, text in dotted(params or {}).items()]


def dotted(tree: Settings, prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in tree.items():
        name = prefix + key.lstrip("+")
        if isinstance(value, dict) and name not in _MAPPINGS:
            flat |= dotted(value, f"{name}.")
        else:
            flat[name] = value
    return flat


def _by_full_key(tree: Settings, presets: Presets) -> Settings:
    return {full_key(key, presets): value for key, value in dotted(tree).items()}


def _axes(path: Path, content: Settings, section: str, presets: Presets) -> list[Axis]:
    listed = content.pop(section, None) or {}
    if not isinstance(listed, dict):
        raise UsageError(f"{path}: `{section}` must map each key to a list of values.")
    axes = []
    for key, values in _by_full_key(listed, presets).items():
        if values == []:
            raise UsageError(f"{path}: {section}.{key} is an empty list. Give it a value.")
        axes.append(Axis(key, values if isinstance(values, list) else [values]))
    return axes


def _entries(path: Path, content: Settings, key: str) -> list[Settings]:
    entries = content.pop(key, None) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and entry for entry in entries):
        raise UsageError(f"{path}: `{key}` must be a list of settings, such as `- {{backend: openvino}}`.")
    return entries


def _group_choices(path: Path, defaults: Any) -> Settings:
    entries = [entry for entry in defaults if entry != "_self_"] if isinstance(defaults, list) else [defaults]
    if not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"{path}: `defaults` takes only lines such as `- override /backend: openvino`.")
    return {group.removeprefix("override ").lstrip(" /"): name for entry in entries for group, name in entry.items()}
