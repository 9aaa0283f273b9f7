"""A form in the browser. It shows the fields and their mistakes, remembers the values, and queues a run."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any

import gradio as gr

from runner.cli.web.forms.base import WHOLE_FORM, Form, FormField, Request, Values
from runner.cli.web.queue import MAX_WAITING
from runner.cli.web.run import Run
from runner.cli.web.state import State
from runner.cli.web.templating import snippet
from runner.codec import JsonObject
from runner.errors import StorageError, UsageError

# How Gradio passes the values of components to a handler, and takes their updates back.
ByComponent = dict[gr.blocks.Block, object]

# No event takes Gradio's queue, whose open streams would keep the server awake.
QUIET = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


class FormTab(ABC):
    """A subclass lays the form out with `_add` and `_add_button`, and shows its command with `_show`."""

    def __init__(self, state: State, form: Form, name: str) -> None:
        """`name` begins the ids of its elements, and is its key in the browser's storage."""
        self.form = form
        self._state = state
        self._name = name
        self._widgets: dict[str, Any] = {}
        # The names of the fields that show a mistake now, as JSON.
        self._marked = gr.Textbox("[]", visible=False)
        # Gradio wants a secret. A fixed one lets the values outlast the server, and only their visitor has them.
        self._remembered = gr.BrowserState({}, storage_key=f"runner-{name}", secret="runner", render=False)
        # What the handlers read, and what they may change.
        self.inputs: set[Any] = {self._marked, self._remembered}
        self.outputs: list[Any] = [self._marked, self._remembered]

    def connect(self, blocks: gr.Blocks) -> None:
        """Call it outside the tabs, since Gradio draws a closed tab only later."""
        restored = blocks.load(self._restore, self._remembered.render(), self.outputs, **QUIET)
        restored.then(self.check, self.inputs, self.outputs, **QUIET)
        gr.on(self._changes(), self.check, self.inputs, self.outputs, trigger_mode="always_last", **QUIET)

    def check(self, given: ByComponent) -> ByComponent:
        values = self._values(given)
        return self._updates(given, values, self.form.check(values))

    def submit(self, given: ByComponent) -> tuple[ByComponent, Run | None]:
        """The form's updates, and the new run, if there is one."""
        values = self._values(given)
        request = self.form.check_to_start(values)
        run = None
        if not request.mistakes:
            try:
                run = self._state.queue.submit(values | {"kind": self.form.kind}, request.upload)
            except (UsageError, StorageError) as error:
                request.mistakes[WHOLE_FORM] = str(error)
        return self._updates(given, values, request) | {self._mistakes: mistakes_html(request)}, run

    def load(self, run: Run) -> ByComponent:
        return self._fill(run.values)

    @abstractmethod
    def _show(self, values: Values, request: Request) -> ByComponent:
        """The updates of what stands beside the fields, such as the command."""

    def _add(self, name: str) -> None:
        field = self.form.fields[name]
        common = {
            "value": field.start,
            "label": field.label,
            "info": _plain(field.help),
            "elem_id": f"{self._name}-" + re.sub(r"\W", "-", name),
            "interactive": True,
            "min_width": 170,
        }
        choices = [(words, value) for value, words in field.choices.items()]
        if field.takes_several:
            self._register(name, gr.CheckboxGroup(choices, **common))
        elif choices:
            self._register(name, gr.Dropdown(choices, **common))
        else:
            self._register(name, gr.Textbox(placeholder=field.placeholder, max_lines=1, **common))

    def _register(self, name: str, widget: Any) -> None:
        self._widgets[name] = widget
        self.inputs.add(widget)
        self.outputs.append(widget)

    def _add_button(self, words: str, mistakes_id: str) -> None:
        """With the list of mistakes below it."""
        self.button = gr.Button(words, variant="primary")
        self._mistakes = gr.HTML(elem_id=mistakes_id)
        self.outputs.append(self._mistakes)

    def _add_the_apps_limits(self) -> None:
        settings = self.form.settings
        limits = (
            f"This app allows {settings.max_parameters:,} parameters, {settings.max_memory_mib:,} MiB for a job, "
            f"{settings.max_seconds / 60:g} minutes for a run, and {MAX_WAITING} waiting runs."
        )
        gr.HTML(snippet("paragraph", limits, "note"))

    def _changes(self) -> list[Any]:
        """The events after which the form is checked again."""
        return [widget.change for widget in self._widgets.values()]

    def _values(self, given: ByComponent) -> JsonObject:
        return {name: given[widget] for name, widget in self._widgets.items()}

    def _restore(self, stored: object) -> Any:
        return self._fill(stored) if isinstance(stored, dict) and stored else gr.skip()

    def _fill(self, values: Values) -> ByComponent:
        return {
            widget: _still_valid(self.form.fields[name], values.get(name, "")) for name, widget in self._widgets.items()
        }

    def _updates(self, given: ByComponent, values: Values, request: Request) -> ByComponent:
        updates: ByComponent = {
            self._marked: json.dumps(list(request.mistakes)),
            self._remembered: {name: value for name, value in values.items() if value},
        }
        for name, widget in self._widgets.items():
            if isinstance(widget, gr.HTML):  # It has no line of help to show a mistake in.
                continue
            if name in request.mistakes:
                updates[widget] = gr.update(info=_plain(request.mistakes[name]), elem_classes=["wrong"])
            elif json.dumps(name) in str(given[self._marked]):
                updates[widget] = gr.update(info=_plain(self.form.fields[name].help), elem_classes=[])
        return updates | self._show(values, request)


def mistakes_html(request: Request) -> str:
    return snippet("mistakes", request.mistakes.values())


def _still_valid(field: FormField, stored: object) -> object:
    """A stored value may name a choice that is gone."""
    if field.takes_several:
        return [choice for choice in field.choices if isinstance(stored, list) and choice in stored]
    if field.choices and stored not in list(field.choices):
        return field.start
    return str(stored)


def _plain(text: str) -> str:
    """Gradio escapes the HTML in a field's help, but reads links and emphasis."""
    return text.replace("](", "] (").replace("*", "\u2217")
