"""The flags that a Hydra user knows, which print something and run nothing."""

import dataclasses
import os
import shlex
import sys
from collections.abc import Iterator
from typing import Any

import yaml

from runner.config.compose import choice_overrides
from runner.config.expand import Expansion
from runner.config.keys import all_options
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.config.request import Request
from runner.errors import UsageError, suggest
from runner.models.builtin import CATALOGUE
from runner.schema.option import Rules
from runner.schema.root import GROUPS

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
# Hydra's own script knows only `python FILE.py`. With no answer, bash completes file names.
_BASH = """\
_runner_complete() {{
  local line=${{COMP_LINE:0:COMP_POINT}} word
  [[ $line == *" -m runner "* || $1 == runner ]] || return 0
  word=${{line##* }}
  COMPREPLY=($(COMP_LINE=$line {python} -m runner -sc query=bash 2>/dev/null))
  COMPREPLY=("${{COMPREPLY[@]#"${{word%"$2"}}"}}")
  [[ ${{COMPREPLY[0]}} == *[=.] ]] && compopt -o nospace 2>/dev/null
  return 0
}}
complete -o default -F _runner_complete python python3 runner"""


def print_configs(sweep: Expansion, part: str, package: str | None) -> None:
    path = package.split(".") if package and package != "_global_" else []
    texts = []
    for config, hydra in zip(sweep.configs, sweep.hydra, strict=True):
        shown: Any = {}
        if part in ("hydra", "all"):
            shown["hydra"] = hydra.node()
        if part in ("job", "all"):
            shown |= dataclasses.asdict(config)
        for key in path:
            if not isinstance(shown, dict) or key not in shown:
                hint = suggest(key, shown) if isinstance(shown, dict) else "Name a section or an option."
                raise UsageError(f"--package {package} is not in the config. {hint}")
            shown = shown[key]
        text = yaml.safe_dump(shown, sort_keys=False, allow_unicode=True).removesuffix("...\n")
        texts.append(f"# {job_name(config)}\n{text}")
    print("---\n".join(texts), end="")


def print_info(request: Request, topic: str) -> None:
    chosen = [text for text in request.arguments if text.lstrip("+").partition("=")[0] not in request.choices]
    values = [text if text.startswith("~") else f"++{text.lstrip('+')}" for text in chosen]
    print(request.composer.info(topic, choice_overrides(request.choices) + values), end="")


def complete(action: str, presets: Presets) -> None:
    if action == "install=bash":
        print(_BASH.format(python=shlex.quote(sys.executable)))
    elif action == "uninstall=bash":
        print("complete -r python python3 runner; unset -f _runner_complete")
    elif action == "query=bash":
        word = os.environ.get("COMP_LINE", "").rpartition(" ")[2]
        print("\n".join(sorted({option for option in _options(word, presets) if option.startswith(word)})))
    else:
        raise UsageError(f'-sc {action} is not a choice. Use: eval "$(python -m runner -sc install=bash)"')


def _options(word: str, presets: Presets) -> Iterator[str]:
    declared = all_options()
    key, equals, values = word.partition("=")
    if not equals:
        for name in (*GROUPS, *declared):
            # One level at a time.
            head, dot, _ = name[len(word) :].partition(".")
            yield name[: len(word)] + head + (dot or "=")
        return
    if key in (*GROUPS, "sweep", "suite"):
        choices = list(presets.files(key))
    elif key == "baseline":
        choices = [*presets.files("backend"), "self", "none"]
    elif key == "model":
        choices = [f"builtin:{name}" for name in CATALOGUE if values.rpartition(",")[2].startswith("bui")]
    else:
        default, rules = declared.get(key, (None, Rules("")))
        choices = ["true", "false"] if isinstance(default, bool) else list(rules.choices)
    start = word.removesuffix(values.rpartition(",")[2])
    yield from (start + choice for choice in choices)
