"""Dataclasses to JSON and back, with the standard library alone, so that a worker can run in any environment."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# A JSON object whose keys we do not fix: a user's settings for a library, or the details that a runtime tells.
JsonObject = dict[str, Any]


def encode(value: object, **formatting: Any) -> str:
    return json.dumps(value, default=_plain, **formatting)


def _plain(value: Any) -> object:
    if isinstance(value, Path):
        return str(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def decode(kind: type[T], data: Any) -> T:
    """Builds a `kind` from parsed JSON, following the type annotations. Keys that a dataclass lacks are dropped."""
    return _decode(kind, data)


def _decode(kind: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    is_optional = origin in (types.UnionType, typing.Union) and arguments[1:] == (type(None),)
    if is_optional and data is not None:
        return _decode(arguments[0], data)
    if isinstance(data, dict) and dataclasses.is_dataclass(kind):
        return _decode_dataclass(kind, data)
    # A list of timings is long, and has nothing to convert.
    if isinstance(data, list) and origin is list and arguments not in ((), (float,)):
        return [_decode(arguments[0], item) for item in data]
    if isinstance(data, list) and origin is tuple:
        return tuple(data)
    if isinstance(data, str) and isinstance(kind, type) and issubclass(kind, Enum | Path):
        return kind(data)
    return data


def _decode_dataclass(schema: Any, values: JsonObject) -> Any:
    # A base class whose subclasses have fields of their own says which one the data belongs to.
    if "subclass_for" in vars(schema):
        schema = schema.subclass_for(values)
    hints = field_types(schema)
    return schema(**{key: _decode(hints[key], value) for key, value in values.items() if key in hints})


def _field_types(schema: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(schema)
    return {field.name: hints[field.name] for field in dataclasses.fields(schema)}


# Annotated, since mypy takes a dataclass's type for unhashable.
field_types: Callable[[type], dict[str, Any]] = functools.cache(_field_types)
