"""From a plain tree of settings to a typed Config. Unknown keys and bad values are refused by name."""

import dataclasses
import json
import math
import typing
from typing import Any

import msgspec

from runner.backends import backend_class
from runner.codec import JsonObject, field_types
from runner.config.keys import refuse_key
from runner.errors import UsageError, suggest
from runner.job.scenarios import scenario_class
from runner.schema.launchers import LAUNCHERS
from runner.schema.option import Rules, walk
from runner.schema.root import Config

SPELLINGS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_FORMS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list such as [a,b]",
    dict: "a mapping such as {a:1}",
}
_MAX_TEXT = 4096


def blank_config(tree: JsonObject) -> Config:
    """The defaults of the schemas that this tree's presets name."""
    for group, key in (("backend", "runtime"), ("scenario", "kind"), ("launcher", "kind")):
        if not isinstance(tree.get(group), dict) or not isinstance(tree[group].get(key), str):
            raise UsageError(f"The {group} preset sets no `{key}`. Start it from another one, with `defaults: [NAME]`.")
    launcher = tree["launcher"]["kind"]
    if launcher not in LAUNCHERS:
        raise UsageError(f"launcher.kind={launcher} is unknown. {suggest(launcher, LAUNCHERS)}")
    return Config(
        backend=backend_class(tree["backend"]["runtime"]).Options(),
        scenario=scenario_class(tree["scenario"]["kind"]).Options(),
        launcher=LAUNCHERS[launcher](),
    )


def to_config(tree: JsonObject) -> Config:
    config = blank_config(tree)

    def fill(section: Any, values: JsonObject, prefix: str) -> None:
        fields = {field.name: field for field in dataclasses.fields(section)}
        for name, value in values.items():
            key = prefix + name
            if name not in fields:
                refuse_key(_first_leaf(key, value), config, tree["backend"].get("name"))
            if rules := fields[name].metadata.get("rules"):
                setattr(section, name, checked_value(key, value, field_types(type(section))[name], rules))
            elif not dataclasses.is_dataclass(getattr(section, name)):
                setattr(section, name, value)
            elif isinstance(value, dict):
                fill(getattr(section, name), value, f"{key}.")
            elif value is not None:
                example, _, _ = next(walk(getattr(section, name), f"{key}."))
                raise UsageError(f"{key}={_shown(value)}: it is a section. Set one of its keys, such as {example}.")

    fill(config, tree, "")
    return config


def checked_value(key: str, value: Any, wanted: Any, rules: Rules) -> Any:
    """`value` as the type `wanted`. Raises UsageError if it cannot be converted, or breaks a rule."""
    value = _converted(key, value, wanted)
    if value is None:
        return None
    if isinstance(value, str) and not _is_storable(value):
        raise UsageError(f"{key}: give UTF-8 text of at most {_MAX_TEXT:,} characters.")
    if rules.choices:
        return _choice(key, value, rules.choices)
    if rules.low is not None and value < rules.low:
        raise UsageError(f"{key}={value} is too small. The least is {rules.low:,}.")
    if rules.high is not None and value > rules.high:
        raise UsageError(f"{key}={value} is beyond the limit of {rules.high:,}. Use less.")
    return value


def _converted(key: str, value: Any, wanted: Any) -> Any:
    if wanted is Any:
        return value
    is_optional = type(None) in typing.get_args(wanted)
    declared = typing.get_args(wanted)[0] if is_optional else wanted
    kind = typing.get_origin(declared) or declared
    try:
        return msgspec.convert(_respelt(value, kind), wanted)
    except (ValueError, TypeError, OverflowError, msgspec.ValidationError) as error:
        if kind in (list, dict) and isinstance(value, kind):
            raise UsageError(
                f"{key}={_shown(value)}: an item has the wrong type ({error}). Put it in quotes."
            ) from None
        raise UsageError(f"{key}={_shown(value)}: give {_FORMS.get(kind, declared)}.") from None


def _respelt(value: Any, kind: Any) -> Any:
    """Reads the spellings that msgspec refuses even in its lax mode: `yes`, `007`, `.5`, and a number as text."""
    if not isinstance(value, str | int | float):
        # A copy, and one that holds nothing which a report could not store.
        return json.loads(json.dumps(value))
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    if kind is bool:
        return _BOOLEANS.get(text.lower(), text)
    if kind in (int, float) and math.isfinite(kind(text)):
        return kind(text)
    return text


def _is_storable(text: str) -> bool:
    has_surrogate = any("\ud800" <= char <= "\udfff" for char in text)
    return len(text) <= _MAX_TEXT and "\0" not in text and not has_surrogate


def _choice(key: str, given: str, choices: tuple[str, ...]) -> str:
    meant = SPELLINGS.get(given.lower(), given.lower())
    for choice in choices:
        if choice.lower() == meant:
            return choice
    raise UsageError(f"{key}={given} is not a choice. {suggest(given, choices)}")


def _first_leaf(key: str, value: Any) -> str:
    """The key as the user wrote it: `a.b.c=1` arrives as nested mappings."""
    while isinstance(value, dict) and value:
        name, value = next(iter(value.items()))
        key += f".{name}"
    return key


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
