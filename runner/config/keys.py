"""Every option's key, and its short forms: `batch_size` stands for `scenario.input_shapes.batch_size`."""

import functools

from runner import backends, registry
from runner.config.aliases import our_name
from runner.config.presets import Presets
from runner.errors import UsageError
from runner.job import scenarios
from runner.schema.launchers import SlurmOptions
from runner.schema.option import Rules, field_types, walk
from runner.schema.root import Config


@functools.cache
def all_options() -> dict[str, tuple[object, Rules]]:
    """The default and the rules of each key, of whichever backend, scenario or launcher."""
    options = list(walk(Config(launcher=SlurmOptions())))
    for group, package in (("backend", backends), ("scenario", scenarios)):
        for name in registry.names(package.__name__):
            options += walk(registry.find(package.__name__, name, group).Options(), f"{group}.")
    return {key: (default, rules) for key, default, rules in options}


def full_key(key: str, presets: Presets) -> str:
    """A key that is not the end of any option's comes back as it is, to be refused with the other mistakes."""
    first = key.partition(".")[0]
    if first in field_types(Config) or first.startswith("hydra") or presets.is_group(first):
        return key
    meanings = sorted({section + key for section in _sections_with(key)})
    if len(meanings) > 1:
        raise UsageError(f"{key} could mean {' or '.join(meanings)}. Write the one that you mean.")
    # Those who come from optimum-benchmark mean the tag by `name`, and not hardware.name.
    if not meanings or our_name(key) not in (None, meanings[0]):
        return key
    return meanings[0]


def with_full_key(argument: str, presets: Presets) -> str:
    """For KEY=VALUE, which may start with Hydra's + or ~."""
    marked, equals, value = argument.partition("=")
    key = marked.lstrip("+~")
    if not equals and not marked.startswith("~"):
        return argument
    return marked.removesuffix(key) + full_key(key, presets) + equals + value


def _sections_with(key: str) -> set[str]:
    """Where `key` names an option, or an entry of an option that is a mapping."""
    sections = set()
    for option, (default, _) in all_options().items():
        parts = option.split(".")
        for depth in range(1, len(parts)):
            section, rest = ".".join(parts[:depth]), ".".join(parts[depth:])
            if key == rest or (isinstance(default, dict) and key.startswith(f"{rest}.")):
                sections.add(f"{section}.")
    return sections
