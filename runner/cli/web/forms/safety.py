"""What a visitor may set. Each value is plain data, and each path lies in a folder that the operator allows."""

import os
import re
import typing
from pathlib import Path
from typing import Any

from runner.cli.web.forms.catalogue import Option
from runner.cli.web.settings import Settings
from runner.config.overrides import parse_override
from runner.config.presets import Presets
from runner.config.typed import checked_value
from runner.errors import UsageError
from runner.models.source import SUITE_PREFIX, is_hub_id
from runner.schema.option import leaves

_MAX_CHARACTERS = 500
_WORD = r"[\w+-]+|[0-9]+\.[0-9]+"
_PATHS = ("model", "reference", "inputs")
# Mappings go on to libraries, some of whose settings name a file to write or a program to run.
_UNSAFE_KEY = re.compile(
    r"path|dir|file|dump|prefix|librar|plugin|_target_|hydra|^options\b|cache_enable", re.IGNORECASE
)
_KEYS_FOR_WORDS = re.compile(
    r"(.*[._])?(mode|method|optim|type|dtype|precision|hint|modules|optimizers|bias|search|algo)", re.IGNORECASE
)


def checked_text(key: str, given: Any) -> str:
    text = "" if given is None else str(given).strip()
    if len(text) > _MAX_CHARACTERS or not text.isprintable():
        raise UsageError(f"{key}: give one line of at most {_MAX_CHARACTERS} characters.")
    if "${" in text:
        raise UsageError(f"{key}: interpolations are not resolved here. Give the value itself, without ${{.")
    return text


def checked_model(text: str, settings: Settings) -> str:
    """It also takes the address of a model's page on the Hub."""
    return checked_path("model", re.sub(r"^https://huggingface\.co/([\w.-]+/[\w.-]+).*", r"\1", text), settings)


def checked_path(key: str, text: str, settings: Settings) -> str:
    """The answer is the same whether or not a forbidden path exists."""
    if re.search(r"\.py(:|$)", text, re.IGNORECASE):
        raise UsageError(f"{key}: Python files cannot be run from here. Use the command line for those.")
    # os.path, since Path raises on a long name.
    by_name = text.startswith(("builtin:", SUITE_PREFIX)) or (is_hub_id(text) and not os.path.lexists(text))
    if by_name and key != "inputs":
        return text
    path = Path(os.path.realpath(os.path.expanduser(text)))  # noqa: PTH111  Path raises on an unknown user.
    if not any(path.is_relative_to(folder) for folder in settings.allowed):
        places = ", ".join(map(str, settings.allowed)) or "none, unless it is started with --allow DIR"
        kinds = "a file" if key == "inputs" else "a Hub id, builtin:NAME, or a path"
        raise UsageError(f"{key}: give {kinds} in a folder that this app may read ({places}).")
    return str(path)


def checked_option(option: Option, text: str, presets: Presets, settings: Settings) -> Any:
    if text.lower() == "null" and type(None) in typing.get_args(option.type):
        return None
    if option.key in _PATHS:
        return checked_path(option.key, text, settings)
    value: Any = text
    if typing.get_origin(option.type) in (dict, list):
        value = parse_override(f"{option.key}={text}", presets, sweeping=False).values[0]
        _check_nested(option.key, value)
    value = checked_value(option.key, value, option.type, option.rules)
    # Nothing tells what another package's backend does with free text.
    if isinstance(value, str) and option.owner and not option.rules.choices and not re.fullmatch(_WORD, value):
        raise UsageError(f"{option.key}: give one word of letters and digits.")
    return value


def _check_nested(key: str, value: Any) -> None:
    # A list may hold words, as a mapping's `modules` may.
    settings = leaves(value) if isinstance(value, dict) else [("modules", value)]
    for name, setting in settings:
        if not re.fullmatch(r"\w[\w.]*", name, re.ASCII) or _UNSAFE_KEY.search(name):
            raise UsageError(f"{key}: {name} cannot be set from here. Use the command line for it.")
        if not _is_harmless(name, setting):
            raise UsageError(f"{key}: write it as {{name:1,other:true}}. Text is taken only for known settings.")


def _is_harmless(name: str, value: Any) -> bool:
    if isinstance(value, list):
        return all(_is_harmless(name, item) for item in value)
    if isinstance(value, str):
        return bool(_KEYS_FOR_WORDS.fullmatch(name) and re.fullmatch(r"\w[\w-]*", value))
    return isinstance(value, bool | int | float)
