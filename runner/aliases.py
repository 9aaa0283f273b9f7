"""The old spellings of public names. Programs and backends that use them keep working."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old module: where it is now.
_MODULES = {"runner.measure": "runner.machine", "runner.measure.cores": "runner.machine.cores"}
# Module: each old name in it, with its present one.
_NAMES = {"runner.backends.base": {"Ran": "RuntimeInfo", "Material": "RefineInputs", "Circumstances": "RunContext"}}


def add_old_names(module_name: str) -> None:
    module = sys.modules[module_name]
    vars(module).update({old: getattr(module, new) for old, new in _NAMES[module_name].items()})


class OldBackendNames:
    @property
    def circumstances(self) -> object:
        return vars(self)["run_context"]

    @circumstances.setter
    def circumstances(self, value: object) -> None:
        vars(self)["run_context"] = value


class MovedModules:
    """An import hook. Python asks it last, so only for modules that have no file."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = vars(importlib.import_module(_MODULES[module.__name__]))
        vars(module).update({name: value for name, value in moved.items() if not name.startswith("__")}, __path__=[])
