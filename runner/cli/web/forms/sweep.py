"""The form that has every option that a visitor may set. Its values become a sweep over backends."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from runner.cli.web.forms.base import WHOLE_FORM, Form, FormField, Request, Values, arguments, choices
from runner.cli.web.forms.catalogue import LIMITS, Group, Option
from runner.cli.web.forms.examples import refuse_for_a_built_in
from runner.cli.web.forms.safety import checked_option
from runner.codec import JsonObject
from runner.errors import UsageError
from runner.models.data.survey import survey
from runner.models.tasks import TASKS
from runner.schema.examples import Columns

# A command leaves these out.
_DEFAULTS = {"task": "auto", "scenario": "inference", "hardware": "cpu"}
_SCENARIOS = {
    "inference": "One call at a time",
    "generation": "Generating text",
    "load": "Serving traffic",
    "training": "Training steps",
    "export": "Converting the model",
}


class SweepForm(Form):
    kind = "sweep"

    def applies(self, group: Group, values: Values) -> bool:
        if not group.only_for:
            return True
        chosen = values.get(group.only_for) or _DEFAULTS.get(group.only_for)
        if isinstance(chosen, list):
            return any(name in group.presets for name in chosen)
        return chosen in group.presets

    def _declare(self) -> Iterator[FormField]:
        presets = self.catalogue.configs
        yield self._model_field(
            "Its id on the Hugging Face Hub, a folder that this app may read, or builtin:bert-small for a try.",
            start="builtin:bert-small",
        )
        tasks = choices(["auto", *sorted(TASKS)])
        yield FormField("task", "Task", "Filled in from the model.", start="text-classification", choices=tasks)
        scenarios = {name: _SCENARIOS.get(name, name) for name in presets["scenario"]}
        yield FormField("scenario", "What to time", "The key is scenario.", start="inference", choices=scenarios)
        yield self._hardware_field("Where it runs.")
        yield FormField(
            "backend",
            "Runtimes to compare",
            "Each is timed in turns with PyTorch, and must give PyTorch's answers.",
            start=["pytorch", "openvino"],
            choices=choices(presets["backend"]),
        )
        for group in self.catalogue.groups:
            yield from map(self._option_field, group.options)

    def _option_field(self, option: Option) -> FormField:
        limit = f" At most {option.rules.high:,g}." if option.key in LIMITS else ""
        names = option.rules.choices
        if option.type in (bool, bool | None):
            names = ("true", "false")
        return FormField(
            option.name,
            option.label,
            f"{option.rules.help}{limit} `{option.key}`",
            functools.partial(checked_option, option, presets=self.catalogue.presets, settings=self.settings),
            choices={"": "the default", **choices(names)} if names else {},
            placeholder=placeholder(option.default),
            called=option.key,
        )

    def _fields_that_apply(self, values: Values) -> list[FormField]:
        fields = dict(self.fields)
        for group in self.catalogue.groups:
            if not self.applies(group, values):
                for option in group.options:
                    del fields[option.name]
        return list(fields.values())

    def _complete(self, request: Request, run_folder: Path | None) -> None:
        if request.mistakes:
            return
        shared, by_backend = self._settings(request.values)
        if shared.get("inputs"):
            with request.checking("inputs"):
                _survey_examples(shared)
                refuse_for_a_built_in(shared["model"])
        if request.mistakes:
            return
        if refusal := self._refusal(request.values):
            blamed = self._field_to_blame(refusal, request.values)
            request.mistakes[blamed] = refusal
            if blamed != WHOLE_FORM:
                return
        request.commands = [[*overrides, "-m"] for overrides in _sweeps(shared, by_backend)]
        request.yaml = _as_yaml(shared, by_backend)

    def _settings(self, values: JsonObject) -> tuple[JsonObject, dict[str, JsonObject]]:
        """By config key: what every job gets, and what each backend gets beside that."""
        shared = {"model": values["model"]}
        for key, default in _DEFAULTS.items():
            if values.get(key, default) != default:
                shared[key] = values[key]
        by_backend: dict[str, JsonObject] = {name: {} for name in values["backend"]}
        for group in self.catalogue.groups:
            filled = {option.key: values[option.name] for option in group.options if option.name in values}
            if group.only_for == "backend":
                for name in by_backend.keys() & group.presets:
                    by_backend[name] |= filled
            else:
                shared |= filled
        return shared, by_backend

    def _refusal(self, values: JsonObject) -> str | None:
        try:
            for overrides in _sweeps(*self._settings(values)):
                self._refuse_what_cannot_run(overrides)
        except UsageError as error:
            return str(error)
        return None

    def _field_to_blame(self, refusal: str, values: JsonObject) -> str:
        """For a refusal of the whole config: a field without which there is none or, failing that, another."""
        options = [option.name for group in self.catalogue.groups for option in group.options if option.name in values]
        without = {name: self._refusal({key: values[key] for key in values if key != name}) for name in options}
        if changing := [name for name in options if without[name] != refusal]:
            return min(changing, key=lambda name: without[name] is not None)
        return "model" if self._refusal({"model": values["model"], "backend": ["pytorch"]}) else WHOLE_FORM


def placeholder(default: Any) -> str:
    if default == {}:
        return "{name:value}"
    if default == []:
        return "[a,b]"
    return "" if default is None else str(default)


def _survey_examples(settings: JsonObject) -> None:
    columns = {key.removeprefix("columns."): name for key, name in settings.items() if key.startswith("columns.")}
    survey(Path(settings["inputs"]), Columns(**columns))


def _sweeps(shared: JsonObject, by_backend: dict[str, JsonObject]) -> list[list[str]]:
    """The overrides of one sweep, or of several where an option is for only some of the backends."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, settings in by_backend.items():
        alike.setdefault(tuple(arguments(settings)), []).append(name)
    return [[*arguments(shared), f"backend={','.join(names)}", *specific] for specific, names in alike.items()]


def _as_yaml(shared: JsonObject, by_backend: dict[str, JsonObject]) -> str:
    jobs = [{"backend": name, **settings} for name, settings in by_backend.items()]
    text = yaml.safe_dump({**shared, "jobs": jobs}, sort_keys=False, allow_unicode=True)
    return f"# Save it as sweeps/mine.yaml, and run: python -m runner sweep=mine\n{text}"
