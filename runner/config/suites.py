"""Suites: the lists of models in conf/suite/, and choosing from one with `models=`."""

import fnmatch
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.codec import JsonObject
from runner.config.presets import Presets
from runner.config.sweep_file import Settings, dotted
from runner.config.yaml_files import read_yaml
from runner.errors import UsageError, suggest
from runner.models.source import RECIPE_LIBRARIES, SUITE_PREFIX

# How many models `head` and `tail` choose.
_END_SIZE = 10
_KINDS = (*RECIPE_LIBRARIES, "function", "model")


@dataclass
class Member:
    name: str
    # Its value for `model=`.
    model: str
    # How it is built, where `model` is suite:SUITE/NAME.
    recipe: JsonObject | None = None
    # Options that it needs, such as `task`. The command line wins over them.
    settings: Settings = field(default_factory=dict)

    @property
    def description(self) -> str:
        if self.recipe is None:
            return "" if self.model == self.name else self.model
        return next((self.recipe[library] for library in RECIPE_LIBRARIES if library in self.recipe), "")


class Suites:
    def __init__(self, presets: Presets) -> None:
        self._presets = presets
        self._read = functools.cache(_read_suite)

    def members(self, suite: object) -> list[Member]:
        return self._read(self._presets.find("suite", suite))

    def member(self, model: str) -> Member:
        suite, _, name = model.removeprefix(SUITE_PREFIX).partition("/")
        members = {member.name: member for member in self.members(suite)}
        if name not in members:
            raise UsageError(f"model={model}: the suite {suite} has no such model. {suggest(name, members)}")
        return members[name]


def choose(members: Sequence[Member], wanted: Any) -> list[int]:
    """The indices of the members that `models=` names, in the suite's order."""
    if wanted is None:
        wanted = "all"
    words = wanted if isinstance(wanted, list) else str(wanted).strip("[]").split(",")
    names = [member.name for member in members]
    return sorted({number for word in words for number in _numbers(names, str(word).strip())})


def _numbers(names: list[str], word: str) -> Sequence[int]:
    everything = range(len(names))
    if word in names:
        return [names.index(word)]
    parts = {"all": everything, "head": everything[:_END_SIZE], "tail": everything[-_END_SIZE:]}
    if word.lower() in parts:
        return parts[word.lower()]
    if span := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", word):
        first, last = int(span[1]), int(span[2] or span[1])
        if not first <= last < len(names):
            raise UsageError(f"models={word}: give rising numbers from 0 to {len(names) - 1}, as `list models` shows.")
        return everything[first : last + 1]
    if found := [number for number in everything if fnmatch.fnmatchcase(names[number].lower(), word.lower())]:
        return found
    raise UsageError(f"models={word} matches no model of the suite. {suggest(word, [*names, 'all', 'head', 'tail'])}")


def _read_suite(path: Path) -> list[Member]:
    content = read_yaml(path)
    if key := min(content.keys() - {"models", "shared"}, default=None):
        raise UsageError(f"{path}: a suite has no key `{key}`. {suggest(key, ('models', 'shared'))}")
    entries = content.get("models")
    if isinstance(entries, list) and all(isinstance(entry, str) for entry in entries):
        entries = {entry: entry for entry in entries}
    if not entries or not isinstance(entries, dict):
        raise UsageError(f"{path}: `models` must be a list of values for model=, or map names to models.")
    return [_member(path, name, entry) for name, entry in entries.items()]


def _member(path: Path, name: str, entry: Any) -> Member:
    entry = {"model": entry} if isinstance(entry, str) else entry
    where = f"{path}: models.{name}"
    kinds = [kind for kind in _KINDS if kind in entry] if isinstance(entry, dict) else []
    if len(kinds) != 1 or not isinstance(entry[kinds[0]], str):
        raise UsageError(f"{where} needs exactly one of {', '.join(_KINDS)}, with a name as its value.")
    [kind] = kinds
    known = [kind, "settings"]
    if kind in RECIPE_LIBRARIES:
        known.append("config")
    for key in entry.keys() - {kind}:
        if key not in known:
            raise UsageError(f"{where} has no key `{key}`. {suggest(key, known)}")
        if not isinstance(entry[key], dict):
            raise UsageError(f"{where}.{key} must hold `key: value` pairs.")
    settings = dotted(entry.get("settings", {}))
    if kind == "model":
        return Member(name, entry[kind], settings=settings)
    recipe = {key: value for key, value in entry.items() if key != "settings"}
    if kind == "function":
        recipe[kind] = str(path.parent / Path(entry[kind]).expanduser())
    return Member(name, f"{SUITE_PREFIX}{path.stem}/{name}", recipe, settings)
