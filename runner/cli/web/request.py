"""From what a visitor filled in to commands. Each value is data, and is checked before anything runs."""

import contextlib
import os
import re
import shlex
import threading
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from runner.cli.web.fields import LIMITS, Catalogue, Field
from runner.cli.web.settings import Settings
from runner.codec import JsonObject
from runner.config.arguments import argument
from runner.config.expand import expand
from runner.config.overrides import parse_override
from runner.config.typed import checked_value
from runner.errors import UsageError
from runner.models.data.survey import survey
from runner.models.source import SUITE_PREFIX, is_hub_id
from runner.models.tasks import TASKS
from runner.schema.examples import Columns
from runner.schema.option import leaves
from runner.views.examples import what_was_read

Values = Mapping[str, Any]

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
# Hydra composes through global state.
_COMPOSING = threading.Lock()


@dataclass
class Request:
    # By the field's name. One that belongs to no field is under "".
    mistakes: dict[str, str] = field(default_factory=dict)
    # What every job gets, and what each backend gets beside that.
    shared: JsonObject = field(default_factory=dict)
    backends: dict[str, JsonObject] = field(default_factory=dict)

    @contextlib.contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Notes a refusal as the mistake of this field."""
        try:
            yield
        except UsageError as error:
            self.mistakes[name] = str(error)

    def commands(self, folder: Path | None = None) -> list[list[str]]:
        """The arguments of one sweep, or of several where an option is for only some of the backends."""
        alike: dict[tuple[str, ...], list[str]] = {}
        for name, own in self.backends.items():
            alike.setdefault(tuple(argument(*pair) for pair in own.items()), []).append(name)
        shared = [argument(*pair) for pair in self.shared.items()]
        return [[*shared, f"backend={','.join(names)}", *own, "-m"] for own, names in alike.items()]

    def command_line(self) -> str:
        commands = self.commands()
        folder = ["output_dir=outputs/mine"] if len(commands) > 1 else []
        return "\n".join(f"python -m runner {shlex.join([*command, *folder])}" for command in commands)

    def as_yaml(self) -> str:
        jobs = [{"backend": name, **own} for name, own in self.backends.items()]
        text = yaml.safe_dump({**self.shared, "jobs": jobs}, sort_keys=False, allow_unicode=True)
        return f"# Save it as sweeps/mine.yaml, and run: python -m runner sweep=mine\n{text}"


def read_request(values: Values, catalogue: Catalogue, settings: Settings) -> Request:
    request = Request()
    chosen = _read_main(values, catalogue, settings, request)
    request.backends = {name: {} for name in chosen["backend"]}
    counted = [(group, item) for group in catalogue.groups if group.applies(chosen) for item in group.fields]
    for group, item in counted:
        if values.get(item.name) in (None, ""):
            continue
        with request.checking(item.name):
            if not (text := as_text(item.key, values[item.name])):
                continue
            value = _value(item, text, catalogue, settings)
            if group.presets and group.presets[0] == "backend":
                for name in request.backends.keys() & set(group.presets[1]):
                    request.backends[name][item.key] = value
            else:
                request.shared[item.key] = value
    if not request.mistakes and (inputs := request.shared.get("inputs")):
        with request.checking("inputs"):
            columns = {key.partition(".")[2]: own for key, own in request.shared.items() if key.startswith("columns.")}
            survey(Path(inputs), Columns(**columns))
    if not request.mistakes:
        try:
            refuse_what_cannot_run([words[:-1] for words in request.commands()], catalogue)
        except UsageError as error:
            named = [item for _, item in counted if re.search(rf"(?<![\w.]){re.escape(item.key)}\b", str(error))]
            filled = [item.name for item in named if values.get(item.name) not in (None, "")]
            blamed = filled or [key for key in ("model", "task") if str(error).startswith(key)] or [""]
            request.mistakes[blamed[0]] = str(error)
    return request


def checked_model(given: Any, settings: Settings) -> str:
    if not (model := as_text("model", given)):
        raise UsageError("Name a model, such as distilbert/distilgpt2.")
    return checked_path("model", re.sub(r"^https://huggingface\.co/([\w.-]+/[\w.-]+).*", r"\1", model), settings)


def checked_examples(text: str, settings: Settings) -> tuple[str, str]:
    """Their path, and what was read from it."""
    path = checked_path("inputs", text, settings)
    return path, what_was_read(text, survey(Path(path), Columns()))


def checked_path(key: str, text: str, settings: Settings) -> str:
    """The answer is the same whether or not a forbidden path exists."""
    if re.search(r"\.py(:|$)", text, re.IGNORECASE):
        raise UsageError(f"{key}: Python files cannot be run from here. Use the command line for those.")
    # os.path, since Path raises on a long name.
    by_name = text.startswith(("builtin:", SUITE_PREFIX)) or (is_hub_id(text) and not os.path.lexists(text))
    if by_name and key != "inputs":
        return text
    path = Path(os.path.realpath(text))
    if not any(path.is_relative_to(folder) for folder in settings.allowed):
        places = ", ".join(map(str, settings.allowed)) or "none, unless it is started with --allow DIR"
        kinds = "a file" if key == "inputs" else "a Hub id, builtin:NAME, or a path"
        raise UsageError(f"{key}: give {kinds} in a folder that this app may read ({places}).")
    return str(path)


def as_text(key: str, given: Any) -> str:
    text = "" if given is None else str(given).strip()
    if len(text) > _MAX_CHARACTERS or not text.isprintable():
        raise UsageError(f"{key}: give one line of at most {_MAX_CHARACTERS} characters.")
    if "${" in text:
        raise UsageError(f"{key}: interpolations are not resolved here. Give the value itself, without ${{.")
    return text


def _read_main(values: Values, catalogue: Catalogue, settings: Settings, request: Request) -> dict[str, list[str]]:
    with request.checking("model"):
        request.shared["model"] = checked_model(values.get("model"), settings)
    chosen = {}
    for key, default in (("task", "auto"), ("scenario", "inference"), ("hardware", "cpu"), ("backend", None)):
        given = values.get(key) or default or []
        names = given if isinstance(given, list) and key == "backend" else [given]
        known = ["auto", *TASKS] if key == "task" else list(catalogue.configs[key])
        chosen[key] = [name for name in known if name in names]
        if not names or any(name not in known for name in names):
            request.mistakes[key] = f"{key}: choose {'at least ' if key == 'backend' else ''}one from the list."
        elif key != "backend" and given != default:
            request.shared[key] = given
    return chosen


def _value(item: Field, text: str, catalogue: Catalogue, settings: Settings) -> Any:
    if text.lower() == "null" and type(None) in typing.get_args(item.type):
        return None
    if item.key in _PATHS:
        return checked_path(item.key, text, settings)
    value: Any = text
    if typing.get_origin(item.type) in (dict, list):
        value = parse_override(f"{item.key}={text}", catalogue.presets, sweeping=False).values[0]
        _check_nested(item.key, value)
    value = checked_value(item.key, value, item.type, item.rules)
    # Nothing tells what another package's backend does with free text.
    if isinstance(value, str) and item.owner and not item.rules.choices and not re.fullmatch(_WORD, value):
        raise UsageError(f"{item.key}: give one word of letters and digits.")
    return value


def _check_nested(key: str, value: Any) -> None:
    for name, inner in leaves(value) if isinstance(value, dict) else [("modules", value)]:
        if not re.fullmatch(r"\w[\w.]*", name, re.ASCII) or _UNSAFE_KEY.search(name):
            raise UsageError(f"{key}: {name} cannot be set from here. Use the command line for it.")
        for one in _flat(inner):
            word = isinstance(one, str) and _KEYS_FOR_WORDS.fullmatch(name) and re.fullmatch(r"\w[\w-]*", one)
            if not (word or isinstance(one, bool | int | float)):
                raise UsageError(f"{key}: write it as {{name:1,other:true}}. Text is taken only for known settings.")


def _flat(value: Any) -> list[Any]:
    return [one for item in value for one in _flat(item)] if isinstance(value, list) else [value]


def refuse_what_cannot_run(commands: list[list[str]], catalogue: Catalogue) -> None:
    with _COMPOSING:
        configs = [config for words in commands for config in expand(words, catalogue.presets, sweeping=True)]
    # training_arguments.per_device_train_batch_size also sets the batch size, past the field's own limit.
    most = LIMITS["scenario.input_shapes.batch_size"]
    if any(config.scenario.input_shapes.batch_size > most for config in configs):
        raise UsageError(f"scenario.training_arguments: the batch size is beyond the limit of {most:g}. Use less.")
