"""How an option is declared, and how a schema is walked."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Rules:
    help: str
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    # False for an option that cannot change a result: changing it resumes the same job.
    identity: bool = True
    # True for one that only whoever owns the machine may set, so that the web form lacks it.
    operator: bool = False
    # For a backend's option: True if the command line's text stays as typed, as a URL or a path must.
    verbatim: bool = False
    # For such an option: False if a comma is part of the value, even with -m.
    sweepable: bool = True


def option(default: Any, help: str, **rules: Any) -> Any:
    metadata = {"rules": Rules(help, **rules)}
    if isinstance(default, dict | list):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class Option(NamedTuple):
    key: str
    value: Any
    rules: Rules


def walk(section: Any, prefix: str = "") -> Iterator[Option]:
    """Each option below `section`, by its dotted key."""
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if "rules" in field.metadata:
            yield Option(prefix + field.name, value, field.metadata["rules"])
        elif dataclasses.is_dataclass(value):
            yield from walk(value, f"{prefix}{field.name}.")


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value below nested mappings, with its dotted key."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
