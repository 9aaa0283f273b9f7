"""--help for a topic, and the reference page. Both are built from the options' declarations."""

import difflib
import json
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from runner import backends, registry
from runner.cli.usage import FLAGS, OVERVIEW
from runner.config.compose import Composer
from runner.config.presets import Presets, description
from runner.config.typed import to_config
from runner.errors import UsageError, suggest
from runner.job import scenarios
from runner.schema.examples import Columns
from runner.schema.groups import BackendOptions, ScenarioOptions
from runner.schema.hardware import HardwareOptions
from runner.schema.launchers import ProcessOptions, SlurmOptions, TorchrunOptions
from runner.schema.option import Option, Rules, walk
from runner.schema.root import GROUPS, Config

_BASES = {
    "backend": BackendOptions,
    "scenario": ScenarioOptions,
    "hardware": HardwareOptions,
    "launcher": ProcessOptions,
}


class _Section(NamedTuple):
    title: str
    options: list[Option]
    is_of_one_preset: bool = False


def help_text() -> str:
    """What `--help all` prints."""
    sections = [_listed(section.title, section.options) for section in _sections()]
    return "\n\n".join([OVERVIEW, FLAGS, *sections])


def topic_text(topic: str, presets: Presets) -> str:
    """Of `all`, `flags`, a preset such as backend=openvino, a group such as hardware, or a key. Raises UsageError."""
    key, _, names = topic.lstrip("+").partition("=")
    key = key.lower()
    if key == "all":
        return help_text()
    if key == "flags":
        return FLAGS
    if key in GROUPS and names:
        return "\n\n".join(_of_a_preset(key, name, presets) for name in names.split(","))
    parts = []
    topics = {"all", "flags", *GROUPS}
    for section in _sections():
        topics.update(option.key for option in section.options)
        matching = [option for option in section.options if _matches(option.key, key)]
        if matching and not (key in GROUPS and section.is_of_one_preset):
            parts.append(_listed(section.title, matching))
    if not parts:
        nearest = "".join(f"Did you mean {match}? " for match in difflib.get_close_matches(key, topics, n=1))
        raise UsageError(f"--help {topic}: there is no such topic. {nearest}Try a key, backend=NAME, or all.")
    if key in GROUPS:
        parts.append(
            _wrapped(f"Presets: {', '.join(presets.files(key))}. `--help {key}=NAME` has the options of each.")
        )
    return "\n\n".join(parts)


def _matches(option: str, word: str) -> bool:
    """A whole part of the key, so that `threads` finds hardware.threads."""
    return f".{word}." in f".{option}."


def _of_a_preset(group: str, name: str, presets: Presets) -> str:
    """With the values that this preset gives them, its own options first."""
    if name not in (files := presets.files(group)):
        raise UsageError(f"--help {group}={name}: there is no such preset. {suggest(name, files)}")
    config = to_config(Composer(presets).compose({group: name}))
    options = _options(getattr(config, group), f"{group}.")
    common_keys = {option.key for option in _options(_BASES[group](), f"{group}.")}
    parts = [_wrapped(f"{group}={name}: {description(files[name])}")]
    if specific := [option for option in options if option.key not in common_keys]:
        parts.append(_listed(f"Options of {group}={name}", specific))
    if common := [option for option in options if option.key in common_keys]:
        parts.append(_listed(f"Options of every {group}", common))
    return "\n\n".join(parts)


def _listed(title: str, options: list[Option]) -> str:
    lines = [title]
    for key, default, rules in options:
        lines += [f"  {key}={_shown(default)}", _wrapped(_explained(rules), " " * 6)]
    return "\n".join(lines)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)


def reference_page() -> str:
    lines = [
        "# Options",
        "",
        "```sh",
        "python -m runner --help backend=openvino",
        "```",
        "",
        "That prints one part of this page, and `--help all` prints all of it.",
        "`python -m runner.cli.help > docs/options.md` writes the page.",
    ]
    for title, options, _ in _sections():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{key}` | `{_shown(default)}` | {_explained(rules).replace('<', '&lt;')} |"
            for key, default, rules in options
        ]
    return "\n".join(lines)


def _sections() -> Iterator[_Section]:
    yield _Section("General options", [option for option in _options(Config()) if "." not in option.key])
    yield _Section("The columns of your examples", _options(Columns(), "columns."))
    presets = Presets().files("backend")
    yield _Section("Every backend", _options(BackendOptions(), "backend."))
    for name in registry.names(backends.__name__):
        if added := _added(backends.backend_class(name).Options, BackendOptions, "backend"):
            yield _Section(
                f"backend={name if name in presets else name.replace('_', '-')}", added, is_of_one_preset=True
            )
    yield _Section("Every scenario", _options(ScenarioOptions(), "scenario."))
    for name in registry.names(scenarios.__name__):
        if added := _added(scenarios.scenario_class(name).Options, ScenarioOptions, "scenario"):
            yield _Section(f"scenario={name}", added, is_of_one_preset=True)
    yield _Section("Hardware", _options(HardwareOptions(), "hardware."))
    yield _Section("Every launcher but inline", _options(ProcessOptions(), "launcher."))
    yield _Section(
        "launcher=torchrun and launcher=slurm",
        _added(TorchrunOptions, ProcessOptions, "launcher"),
        is_of_one_preset=True,
    )
    yield _Section("launcher=slurm", _added(SlurmOptions, TorchrunOptions, "launcher"), is_of_one_preset=True)


def _options(values: object, prefix: str = "") -> list[Option]:
    return list(walk(values, prefix))


def _added(schema: type, base: type, group: str) -> list[Option]:
    """The options that `schema` adds to `base`, or gives another default."""
    inherited = [(option.key, option.value) for option in _options(base(), f"{group}.")]
    return [option for option in _options(schema(), f"{group}.") if (option.key, option.value) not in inherited]


def _explained(rules: Rules) -> str:
    if rules.choices:
        return f"{rules.help} Choices: {', '.join(rules.choices)}."
    return rules.help if rules.high is None else f"{rules.help} At most {rules.high:,.12g}."


def _shown(value: Any) -> str:
    return value if value and isinstance(value, str) else json.dumps(value)


if __name__ == "__main__":
    print(reference_page())
