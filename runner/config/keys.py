"""Every option's key, its short forms such as `batch_size`, and what to say of a key that is unknown."""

import difflib
import functools
from typing import NoReturn

from runner import PROGRAM, backends, registry
from runner.codec import field_types
from runner.config.aliases import our_name
from runner.config.presets import Presets
from runner.errors import UsageError
from runner.job import scenarios
from runner.schema.launchers import LAUNCHERS, SlurmOptions
from runner.schema.option import Rules, walk
from runner.schema.root import GROUPS, Config

# The default and the rules of each key.
Options = dict[str, tuple[object, Rules]]


@functools.cache
def backend_options() -> dict[str, Options]:
    """By runtime."""
    return {
        runtime: _options_of(backends.backend_class(runtime).Options(), "backend.")
        for runtime in registry.names(backends.__name__)
    }


@functools.cache
def all_options() -> Options:
    """Of whichever backend, scenario or launcher."""
    options = _options_of(Config(launcher=SlurmOptions()), "")
    for of_one_backend in backend_options().values():
        options |= of_one_backend
    for kind in registry.names(scenarios.__name__):
        options |= _options_of(scenarios.scenario_class(kind).Options(), "scenario.")
    return options


def backend_rules(key: str) -> dict[str, Rules]:
    """The runtimes that have this option, each with its rules for it. Any other key loads no backend."""
    if not key.startswith("backend."):
        return {}
    return {runtime: options[key][1] for runtime, options in backend_options().items() if key in options}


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


def refuse_key(key: str, config: Config, backend_preset: str | None) -> NoReturn:
    """For a key that `config` lacks. It says where the key belongs, or else which one is nearest."""
    if ours := our_name(key):
        raise UsageError(f"{key} is no option here. Use {ours}.")
    if runtimes := backend_rules(key):
        raise UsageError(
            f"{key} is an option of {' and '.join(runtimes)}, not of backend={backend_preset}. "
            "Make it a preset of its own in conf/backend/, or list the jobs in a sweep preset."
        )
    if presets := _presets_with(key, config):
        raise UsageError(f"{key} needs {' or '.join(presets)}.")
    problem = "no model takes that shape" if ".input_shapes." in key else "no such option"
    nearest = _nearest_key(key, config)
    remedy = f"Did you mean {nearest}?" if nearest else f"`{PROGRAM} --help all` lists them."
    raise UsageError(f"{key}: {problem}. {remedy}")


def _options_of(section: object, prefix: str) -> Options:
    return {key: (default, rules) for key, default, rules in walk(section, prefix)}


def _presets_with(key: str, config: Config) -> list[str]:
    """The other scenarios or launchers that have `key`, as GROUP=NAME."""
    group, _, rest = key.partition(".")
    if group == "launcher":
        return [f"launcher={kind}" for kind, schema in LAUNCHERS.items() if rest in field_types(schema)]
    name = rest.partition(".")[0]
    if group != "scenario" or name in field_types(type(config.scenario)):
        return []
    kinds = registry.names(scenarios.__name__)
    return [f"scenario={kind}" for kind in kinds if name in field_types(scenarios.scenario_class(kind).Options)]


def _nearest_key(key: str, config: Config) -> str | None:
    known = [*_options_of(config, ""), *GROUPS]
    for options in backend_options().values():
        known += options
    if close := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.85):
        return close[0]
    # The section may be wrong too. Of keys that end alike, the first wins.
    by_last_part = {other.rpartition(".")[2]: other for other in reversed(known)}
    close = difflib.get_close_matches(key.rpartition(".")[2].lower(), by_last_part, n=1)
    return by_last_part[close[0]] if close else None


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
