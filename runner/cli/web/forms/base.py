"""A form is a list of fields, and a rule that turns their checked values into commands."""

import contextlib
import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.cli.web.forms.catalogue import LIMITS, Catalogue
from runner.cli.web.forms.safety import checked_model, checked_text
from runner.cli.web.settings import Settings
from runner.codec import JsonObject
from runner.config.arguments import argument
from runner.config.expand import expand
from runner.errors import UsageError

# What a visitor filled in, by the field's name. Nothing in it has been checked.
Values = Mapping[str, Any]
# In place of a field's name, for a mistake that belongs to no field.
WHOLE_FORM = ""
# Hydra composes through global state.
_COMPOSING = threading.Lock()


@dataclass(frozen=True)
class FormField:
    name: str
    label: str
    help: str
    # From the visitor's text to the value. Raises UsageError.
    parse: Callable[[str], Any] = str
    # What a new form shows.
    start: str | list[str] = ""
    # The value of each choice, and the words that stand for it.
    choices: Mapping[str, str] = field(default_factory=dict)
    placeholder: str = ""
    # The mistake, if it may not be left empty.
    if_empty: str = ""
    # What a mistake calls it, if not by its name.
    called: str = ""

    @property
    def takes_several(self) -> bool:
        return isinstance(self.start, list)


@dataclass
class Request:
    # Both by the field's name. A field that was left empty has no value.
    values: JsonObject = field(default_factory=dict)
    mistakes: dict[str, str] = field(default_factory=dict)
    # The arguments of each command. There are none while a field has a mistake.
    commands: list[list[str]] = field(default_factory=list)
    # The same jobs as a sweep preset.
    yaml: str = ""
    upload: Path | None = None
    # What was read from the examples, in a sentence.
    examples_read: str = ""

    @contextlib.contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Notes a refusal as the mistake of this field."""
        try:
            yield
        except UsageError as error:
            self.mistakes[name] = str(error)

    def command_line(self) -> str:
        shared_folder = ["output_dir=outputs/mine"] if len(self.commands) > 1 else []
        return "\n".join(f"python -m runner {shlex.join(command + shared_folder)}" for command in self.commands)


class Form(ABC):
    # Stored with a run's values, to find their form again.
    kind: str

    def __init__(self, catalogue: Catalogue, settings: Settings) -> None:
        self.catalogue = catalogue
        self.settings = settings
        self.fields = {field.name: field for field in self._declare()}

    def check(self, values: Values, run_folder: Path | None = None) -> Request:
        """Without a `run_folder`, the commands have the paths that the visitor would type."""
        request = Request()
        for form_field in self._fields_that_apply(values):
            with request.checking(form_field.name):
                _read(form_field, values.get(form_field.name), request.values)
        self._complete(request, run_folder)
        return request

    def check_to_start(self, values: Values) -> Request:
        """A form may add checks here that are too slow to follow each key that is pressed."""
        return self.check(values)

    @abstractmethod
    def _declare(self) -> Iterable[FormField]: ...

    @abstractmethod
    def _complete(self, request: Request, run_folder: Path | None) -> None:
        """Checks what concerns several fields. If there is no mistake then, it fills in the commands."""

    def _fields_that_apply(self, values: Values) -> Iterable[FormField]:
        return self.fields.values()

    def _model_field(self, help: str, start: str = "") -> FormField:
        return FormField(
            "model",
            "Model",
            help,
            lambda text: checked_model(text, self.settings),
            start,
            if_empty="Name a model, such as distilbert/distilgpt2.",
        )

    def _hardware_field(self, help: str) -> FormField:
        return FormField("hardware", "Hardware", help, start="cpu", choices=choices(self.catalogue.configs["hardware"]))

    def _refuse_what_cannot_run(self, overrides: list[str]) -> None:
        with _COMPOSING:
            configs = expand(overrides, self.catalogue.presets, sweeping=True)
        # training_arguments.per_device_train_batch_size also sets the batch size, past the field's limit.
        most = LIMITS["scenario.input_shapes.batch_size"]
        if any(config.scenario.input_shapes.batch_size > most for config in configs):
            raise UsageError(f"scenario.training_arguments: the batch size is beyond the limit of {most:g}. Use less.")


def choices(names: Iterable[str]) -> dict[str, str]:
    return {name: name for name in names}


def arguments(settings: Mapping[str, Any]) -> list[str]:
    return [argument(key, value) for key, value in settings.items()]


def _read(field: FormField, given: Any, checked: JsonObject) -> None:
    """Adds the field's value to `checked`, unless it is empty. Raises UsageError."""
    if field.takes_several:
        chosen = given if isinstance(given, list) else [given]
        if not chosen or any(name not in list(field.choices) for name in chosen):
            raise UsageError(f"{field.name}: choose at least one from the list.")
        checked[field.name] = [name for name in field.choices if name in chosen]
    elif text := checked_text(field.called or field.name, given):
        value = field.parse(text)
        if field.choices and text not in field.choices:
            raise UsageError(f"{field.called or field.name}: choose one from the list.")
        checked[field.name] = value
    elif field.if_empty:
        raise UsageError(field.if_empty)
