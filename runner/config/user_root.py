"""A root config of the user's, named by --config-name. It is a layer on the built-in one."""

from typing import Any

from runner.codec import JsonObject
from runner.config.presets import ROOT, Presets
from runner.schema.root import GROUPS, NOT_SETTINGS


def as_layer(content: JsonObject, presets: Presets) -> JsonObject:
    """The built-in root has chosen a preset for each group already, so Hydra needs this file's choices as overrides."""
    listed = content.get("defaults") or []
    if not isinstance(listed, list):
        return content
    layer = {key: value for key, value in content.items() if key not in NOT_SETTINGS}
    entries = [_as_override(entry) for entry in listed if entry not in (ROOT, f"/{ROOT}")]
    for group in GROUPS:
        section = layer.get(group)
        if isinstance(section, str):
            entries.append({f"override {group}": layer.pop(group)})
        # A job's saved config.yaml names its presets in this way.
        elif isinstance(section, dict) and section.get("name") in presets.files(group):
            entries.append({f"override {group}": section["name"]})
            layer[group] = {key: value for key, value in section.items() if key not in ("name", "runtime", "kind")}
    # Hydra wants the overrides last.
    return layer | {"defaults": sorted(entries, key=lambda entry: "override " in str(entry))}


def _as_override(entry: Any) -> Any:
    if not isinstance(entry, dict) or len(entry) != 1:
        return entry
    [(path, preset)] = entry.items()
    group = path.lstrip("/")
    return {f"override {group}": preset} if group in GROUPS else entry
