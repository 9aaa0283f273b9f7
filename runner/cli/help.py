"""--help for a topic, and the reference page. Both are built from the options' declarations."""

import difflib
import itertools
import json
import textwrap
from collections.abc import Iterator
from typing import Any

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
from runner.schema.option import Rules, walk
from runner.schema.root import GROUPS, Config

Option = tuple[str, Any, Rules]
_BASES = {
    "backend": BackendOptions,
    "scenario": ScenarioOptions,
    "hardware": HardwareOptions,
    "launcher": ProcessOptions,
}


def help_text() -> str:
    """What `--help all` prints."""
    return "\n\n".join([OVERVIEW, FLAGS, *itertools.starmap(_listed, _sections())])


def topic_text(topic: str, presets: Presets) -> str:
    """Of `all`, `flags`, a preset such as backend=openvino, a group such as hardware, or a key. Raises UsageError."""
    key, _, names = topic.lstrip("+").partition("=")
    if (key := key.lower()) in ("all", "flags"):
        return help_text() if key == "all" else FLAGS
    if key in GROUPS and names:
        return "\n\n".join(_of_a_preset(key, name, presets) for name in names.split(","))
    sections = list(_sections())
    if key in GROUPS:
        listed = [f"Presets: {', '.join(presets.files(key))}. `--help {key}=NAME` has the options of each."]
        sections = [(title, own) for title, own in sections if "=" not in title]
    else:
        listed = []
    found = [(title, [option for option in own if _matches(option[0], key)]) for title, own in sections]
    if not any(own for _, own in found):
        known = {"all", "flags", *GROUPS, *(option[0] for _, own in sections for option in own)}
        nearest = "".join(f"Did you mean {own}? " for own in difflib.get_close_matches(key, known, n=1))
        raise UsageError(f"--help {topic}: there is no such topic. {nearest}Try a key, backend=NAME, or all.")
    return "\n\n".join([*(_listed(title, own) for title, own in found if own), *map(_wrapped, listed)])


def _matches(option: str, word: str) -> bool:
    """A whole part of the key, so that `threads` finds hardware.threads."""
    return f".{word}." in f".{option}."


def _of_a_preset(group: str, name: str, presets: Presets) -> str:
    """With the values that this preset gives them, its own options first."""
    if name not in (files := presets.files(group)):
        raise UsageError(f"--help {group}={name}: there is no such preset. {suggest(name, files)}")
    section = getattr(to_config(Composer(presets).compose({group: name})), group)
    options = list(walk(section, f"{group}."))
    common = {key for key, _, _ in walk(_BASES[group](), f"{group}.")}
    own, shared = ([option for option in options if (option[0] in common) == wanted] for wanted in (False, True))
    parts = [(f"Options of {group}={name}", own), (f"Options of every {group}", shared)]
    head = _wrapped(f"{group}={name}: {description(files[name])}")
    return "\n\n".join([head, *(_listed(title, listed) for title, listed in parts if listed)])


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
    for title, options in _sections():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{key}` | `{_shown(default)}` | {_explained(rules).replace('<', '&lt;')} |"
            for key, default, rules in options
        ]
    return "\n".join(lines)


def _sections() -> Iterator[tuple[str, list[Option]]]:
    yield "General options", [option for option in walk(Config()) if "." not in option[0]]
    yield "The columns of your examples", _added(Columns, None, "columns")
    presets = Presets().files("backend")
    yield "Every backend", _added(BackendOptions, None, "backend")
    for name in registry.names(backends.__name__):
        if own := _added(backends.backend_class(name).Options, BackendOptions, "backend"):
            yield f"backend={name if name in presets else name.replace('_', '-')}", own
    yield "Every scenario", _added(ScenarioOptions, None, "scenario")
    for name in registry.names(scenarios.__name__):
        if own := _added(scenarios.scenario_class(name).Options, ScenarioOptions, "scenario"):
            yield f"scenario={name}", own
    yield "Hardware", _added(HardwareOptions, None, "hardware")
    yield "Every launcher but inline", _added(ProcessOptions, None, "launcher")
    yield "launcher=torchrun and launcher=slurm", _added(TorchrunOptions, ProcessOptions, "launcher")
    yield "launcher=slurm", _added(SlurmOptions, TorchrunOptions, "launcher")


def _added(schema: type, base: type | None, group: str) -> list[Option]:
    """The options that `schema` adds to `base`, or gives another default."""
    inherited = [(key, default) for key, default, _ in walk(base(), f"{group}.")] if base else []
    return [option for option in walk(schema(), f"{group}.") if option[:2] not in inherited]


def _explained(rules: Rules) -> str:
    if rules.choices:
        return f"{rules.help} Choices: {', '.join(rules.choices)}."
    return rules.help if rules.high is None else f"{rules.help} At most {rules.high:,.12g}."


def _shown(value: Any) -> str:
    return value if value and isinstance(value, str) else json.dumps(value)


if __name__ == "__main__":
    print(reference_page())
