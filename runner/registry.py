"""Finds backends and scenarios by name: a module of ours, or another package's entry point."""

import functools
import importlib
import pkgutil
from importlib import metadata
from typing import Any

from runner.errors import UsageError, suggest


def names(package: str) -> list[str]:
    plugged = [point.name for point in metadata.entry_points(group=package)]
    return sorted({*_built_in(package), *plugged})


@functools.cache
def find(package: str, name: str, key: str) -> Any:
    """The `PLUGIN` of the module called `name`. `key` is the option that named it, for the refusal."""
    if name in _built_in(package):
        return importlib.import_module(f"{package}.{name}").PLUGIN
    for point in metadata.entry_points(group=package, name=name):
        try:
            return importlib.import_module(point.module).PLUGIN
        except (ImportError, AttributeError) as error:
            raise UsageError(f"{key}={name}: its module {point.module} is broken ({error}). Reinstall it.") from error
    raise UsageError(f"{key}={name} is unknown. {suggest(name, names(package))}")


def _built_in(package: str) -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [module.name for module in modules if module.name != "base" and not module.name.startswith("_")]
