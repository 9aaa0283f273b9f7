"""Checks the user's settings for a quantiser, which might ignore a misspelt name or fail obscurely on it."""

import enum
import inspect
import typing
from collections.abc import Callable, Iterable

from runner.codec import JsonObject
from runner.errors import JobError, Unsupported, suggest
from runner.schema.groups import GraphOptions

_KEY = "backend.quantization_config"


def keywords(function: Callable[..., object], given: JsonObject, reserved: Iterable[str] = ()) -> dict[str, object]:
    """`given`, checked against the signature, with text turned into enum members. Users may not set `reserved`."""
    parameters = inspect.signature(function).parameters
    known = {name for name, item in parameters.items() if item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)}
    known -= set(reserved)
    for name in given.keys() - known:
        raise JobError(f"{_KEY}.{name} is not a setting of {function.__name__} here. {suggest(name, known)}")
    return {name: _member(parameters[name], value, f"{_KEY}.{name}") for name, value in given.items()}


def _member(parameter: inspect.Parameter, value: object, key: str) -> object:
    kinds = (type(parameter.default), parameter.annotation, *typing.get_args(parameter.annotation))
    kind = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, enum.Enum)), None)
    if kind is None or value is None:
        return value
    members = {member.name.lower(): member for member in kind}
    if str(value).lower() not in members:
        raise JobError(f"{key}={value} is not a choice. {suggest(str(value), members)}")
    return members[str(value).lower()]


def refuse_keep_float(options: GraphOptions, *, generates: bool) -> None:
    if generates and options.keep_float:
        raise Unsupported("backend.keep_float is for a forward pass, and not for generation. Drop it.")


def largest_group(widths: Iterable[int], sizes: Iterable[int] = (64, 32, 16)) -> int | None:
    """The int4 group size, which must divide each layer's width. The usual 128 costs small models too much accuracy."""
    known = set(widths)
    return next((size for size in sizes if all(width % size == 0 for width in known)), None)
