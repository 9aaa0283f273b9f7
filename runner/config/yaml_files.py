"""Reads a preset as people save it, and names the file and line of a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

from runner.codec import JsonObject
from runner.errors import UsageError
from runner.models.data.text import read_text as read_user_text

MAX_BYTES = 2**20
_MAX_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `off` as false, `1:30:00` as 5400 and `007` as octal. Here they stay text, for the schema."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"(?i:true|false)",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+][0-9]+",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def read_text(path: Path) -> str:
    return read_user_text(path, MAX_BYTES, "Use `grid` for many jobs.")


def read_yaml(path: Path) -> JsonObject:
    text = read_text(path)
    if found := re.search(r"^[ \w.-]*:?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, found.end()) + 1
        raise UsageError(f"{path}, line {line}: a non-breaking space, as web pages have. Type a plain one.")
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "a tab; YAML needs spaces" if "'\\t'" in str(error.problem) else error.problem
        raise UsageError(f"{path}, line {line}: {problem}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict | None):
        raise UsageError(f"{path} must hold `key: value` lines, with a space after each colon.")
    _refuse_endless(path, content)
    return content or {}


def _refuse_endless(path: Path, content: object) -> None:
    """Aliases can make a small file endless."""
    waiting = [content]
    for _ in range(_MAX_VALUES):
        if not waiting:
            return
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
    raise UsageError(f"{path} expands to more than {_MAX_VALUES:,} values. Look for an alias that holds itself.")
