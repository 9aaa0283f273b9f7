"""From a plain tree of settings to a typed Config. Unknown keys and bad values are refused by name."""

import dataclasses
import difflib
import functools
import json
import math
import typing
from typing import Any, NoReturn

from runner import PROGRAM, backends, registry
from runner.backends import backend_class
from runner.codec import JsonObject
from runner.config.aliases import our_name
from runner.errors import UsageError, suggest
from runner.job import scenarios
from runner.job.scenarios import scenario_class
from runner.schema.launchers import LAUNCHERS
from runner.schema.option import Rules, field_types, walk
from runner.schema.root import Config

SPELLINGS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_MAX_TEXT = 4096


def blank_config(tree: JsonObject) -> Config:
    """The defaults of the schemas that this tree's presets name."""
    for group, key in (("backend", "runtime"), ("scenario", "kind"), ("launcher", "kind")):
        if not isinstance(tree.get(group), dict) or not isinstance(tree[group].get(key), str):
            raise UsageError(f"The {group} preset sets no `{key}`. Start it from another one, with `defaults: [NAME]`.")
    if (kind := tree["launcher"]["kind"]) not in LAUNCHERS:
        raise UsageError(f"launcher.kind={kind} is unknown. {suggest(kind, LAUNCHERS)}")
    return Config(
        backend=backend_class(tree["backend"]["runtime"]).Options(),
        scenario=scenario_class(tree["scenario"]["kind"]).Options(),
        launcher=LAUNCHERS[kind](),
    )


def to_config(tree: JsonObject) -> Config:
    config = blank_config(tree)
    _fill(config, tree, "", config, tree)
    return config


def _fill(section: Any, values: JsonObject, prefix: str, config: Config, tree: JsonObject) -> None:
    fields = {field.name: field for field in dataclasses.fields(section)}
    for name, value in values.items():
        key = prefix + name
        if name not in fields:
            while isinstance(value, dict) and value:
                name, value = next(iter(value.items()))
                key += f".{name}"
            refuse_key(key, config, tree)
        if rules := fields[name].metadata.get("rules"):
            setattr(section, name, checked_value(key, value, field_types(type(section))[name], rules))
        elif not dataclasses.is_dataclass(getattr(section, name)):
            setattr(section, name, value)
        elif isinstance(value, dict):
            _fill(getattr(section, name), value, f"{key}.", config, tree)
        elif value is not None:
            inner = next(walk(getattr(section, name)))[0]
            raise UsageError(f"{key}={_shown(value)}: it is a section. Set one of its keys, such as {key}.{inner}.")


def refuse_key(key: str, config: Config, tree: JsonObject) -> NoReturn:
    if ours := our_name(key):
        raise UsageError(f"{key} is no option here. Use {ours}.")
    group, _, name = key.partition(".")
    if group == "backend" and (owners := [runtime for runtime, keys in _backend_keys().items() if name in keys]):
        raise UsageError(
            f"{key} is an option of {' and '.join(owners)}, not of backend={tree['backend']['name']}. "
            "Make it a preset of its own in conf/backend/, or list the jobs in a sweep preset."
        )
    if group == "scenario" and (owners := _scenarios_with(name.partition(".")[0], config)):
        raise UsageError(f"{key} needs scenario={' or scenario='.join(owners)}.")
    if group == "launcher" and (owners := [kind for kind, schema in LAUNCHERS.items() if name in field_types(schema)]):
        raise UsageError(f"{key} needs launcher={' or launcher='.join(owners)}.")
    known = [key for key, _, _ in walk(config)] + ["backend", "scenario", "hardware", "launcher"]
    known += [f"backend.{name}" for keys in _backend_keys().values() for name in keys]
    by_last_part = {other.rpartition(".")[2]: other for other in reversed(known)}
    nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.85) or [
        by_last_part[match] for match in difflib.get_close_matches(key.rpartition(".")[2].lower(), by_last_part, n=1)
    ]
    problem = "no model takes that shape" if ".input_shapes." in key else "no such option"
    remedy = f"Did you mean {nearest[0]}?" if nearest else f"`{PROGRAM} --help all` lists them."
    raise UsageError(f"{key}: {problem}. {remedy}")


def _scenarios_with(name: str, config: Config) -> list[str]:
    if name in field_types(type(config.scenario)):
        return []
    return [kind for kind in registry.names(scenarios.__name__) if name in field_types(scenario_class(kind).Options)]


@functools.cache
def server_keys() -> dict[str, set[str]]:
    """The options that say where a backend's server is, each with the runtimes that have it."""
    owners: dict[str, set[str]] = {}
    for name in registry.names(backends.__name__):
        for key, _, rules in walk(backend_class(name).Options(), "backend."):
            if rules.operator:
                owners.setdefault(key, set()).add(name)
    return owners


@functools.cache
def _backend_keys() -> dict[str, list[str]]:
    return {
        name: [key for key, _, _ in walk(backend_class(name).Options())] for name in registry.names(backends.__name__)
    }


def _converted(key: str, value: Any, wanted: Any) -> Any:
    kinds = typing.get_args(wanted) if type(None) in typing.get_args(wanted) else (wanted,)
    if wanted is Any or (value is None and type(None) in kinds):
        return value
    kind = typing.get_origin(kinds[0]) or kinds[0]
    scalar = isinstance(value, str | int | float)
    try:
        if kind is bool and scalar:
            return _BOOLEANS[str(value).lower()]
        if kind in (int, float) and scalar and math.isfinite(number := kind(str(value))):
            return number
        if kind is str and scalar:
            return str(value).lower() if isinstance(value, bool) else str(value)
        if kind in (list, dict) and isinstance(value, kind):
            return json.loads(json.dumps(value))
    except (KeyError, ValueError, TypeError, OverflowError):
        pass
    forms = {bool: "true or false", int: "a whole number", float: "a number", str: "text", list: "a list such as [a,b]"}
    raise UsageError(f"{key}={_shown(value)}: give {forms.get(kind, 'a mapping such as {a:1}')}.")


def checked_value(key: str, value: Any, wanted: Any, rules: Rules) -> Any:
    """`value` as the type `wanted`. Raises UsageError if it cannot be converted, or breaks a rule."""
    value = _converted(key, value, wanted)
    if value is None:
        return None
    if isinstance(value, str) and (
        len(value) > _MAX_TEXT or any("\ud800" <= char <= "\udfff" or char == "\0" for char in value)
    ):
        raise UsageError(f"{key}: give UTF-8 text of at most {_MAX_TEXT:,} characters.")
    if rules.choices:
        spelt = {choice.lower(): choice for choice in rules.choices}
        if (choice := spelt.get(SPELLINGS.get(value.lower(), value.lower()))) is None:
            raise UsageError(f"{key}={value} is not a choice. {suggest(value, rules.choices)}")
        return choice
    if rules.low is not None and value < rules.low:
        raise UsageError(f"{key}={value} is too small. The least is {rules.low:,}.")
    if rules.high is not None and value > rules.high:
        raise UsageError(f"{key}={value} is beyond the limit of {rules.high:,}. Use less.")
    return value


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
