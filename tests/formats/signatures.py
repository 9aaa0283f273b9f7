"""The Python names that programs and outside backends use, each with its parameters.

To list new ones: python -m tests.formats.signatures >> tests/formats/signatures.txt
"""

import dataclasses
import importlib
import inspect
from pathlib import Path

LISTED = Path(__file__).with_name("signatures.txt")
# Module: its public names, or None for all that it defines.
PUBLIC = {
    "runner": ["decide", "run", "load", "UsageError"],
    "runner.api": ["run", "load"],
    "runner.backends.base": None,
    "runner.errors": None,
    "runner.schema.groups": None,
    "runner.schema.option": None,
    "runner.models.model": ["Model", "Inputs", "Positional", "to_numpy"],
    "runner.models.stepping": ["Stepper"],
    # What a backend's methods are given, and what they build a model with.
    "runner.measure.cores": ["Placement"],
    "runner.models.source": ["ModelSpec", "Source"],
    "runner.models.decoding": ["Decoding", "Generation"],
    "runner.models.load": ["load_model"],
    # The loading code in the report of a saved model names this one.
    "runner.backends.pytorch.packed": ["unpack_into"],
    # A job that waits in Slurm's queue names this one.
    "runner.slurm.node": ["run_on_node"],
}


def find(path):
    """The object at module:Name.member."""
    module, _, name = path.partition(":")
    found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def describe(value):
    """What a caller relies on: the parameters, without their types, and whether a subclass must define it."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return []
    words = []
    for name, parameter in signature.parameters.items():
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={_shown(parameter.default)}"
        words.append(f"{stars}{name}{default}{'!' if parameter.kind is parameter.KEYWORD_ONLY else ''}")
    return words + [f"abstract:{name}" for name in sorted(getattr(value, "__abstractmethods__", ()))]


def _shown(default):
    return "..." if inspect.isfunction(default) else f"{default}".replace(" ", "")


def public_paths():
    for module_name, names in PUBLIC.items():
        module = importlib.import_module(module_name)
        for name in names or _defined_in(module):
            yield f"{module_name}:{name}"
            if inspect.isclass(value := getattr(module, name)):
                fields = {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else ()
                members = (member for member in vars(value) if not member.startswith("_") and member not in fields)
                yield from (f"{module_name}:{name}.{member}" for member in members)


def _defined_in(module):
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and name not in ("T", "TYPE_CHECKING")
        and (name.isupper() or getattr(value, "__module__", None) == module.__name__)
    ]


def listed():
    return {path: words for path, *words in map(str.split, LISTED.read_text().splitlines())}


if __name__ == "__main__":
    known = listed()
    for path in public_paths():
        if path not in known:
            print(path, *describe(find(path)))
