"""The tab in which a benchmark is set up."""

import json
import re
from typing import Any

import gradio as gr

from runner.codec import JsonObject
from runner.errors import StorageError, UsageError
from runner.models.builtin import CATALOGUE
from runner.models.tasks import TASKS
from runner.schema.option import walk
from runner.web.fields import LIMITS, Field
from runner.web.queue import MAX_WAITING
from runner.web.request import Request, as_text, checked_path
from runner.web.run_view import escape
from runner.web.state import State
from runner.web.tasks import guess_task

# How Gradio passes the values of components to a handler, and takes their updates back.
ByComponent = dict[gr.blocks.Block, object]

# No event takes Gradio's queue, whose open streams would keep the server awake.
QUIET = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}

_SUGGESTED = (
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google/vit-base-patch16-224",
    "openai/whisper-tiny",
)
_START: JsonObject = {
    "model": "builtin:bert-small",
    "task": "text-classification",
    "scenario": "inference",
    "hardware": "cpu",
    "backend": ["pytorch", "openvino"],
}


class FormTab:
    def __init__(self, state: State) -> None:
        self._state, catalogue = state, state.catalogue
        self._widgets: dict[str, gr.components.Component] = {}
        self._help: dict[str, str] = {}
        with gr.Row():
            with gr.Column(scale=3):
                self._add_main()
                self._boxes = []
                for group in catalogue.groups:
                    with gr.Accordion(group.title, open=False, visible=group.applies(_chosen(_START))) as box:
                        for start in range(0, len(group.fields), 2):
                            with gr.Row():
                                for item in group.fields[start : start + 2]:
                                    self._add_option(item)
                    self._boxes.append(box)
            with gr.Column(scale=2):
                first = state.read(_START)
                self.button = gr.Button("Run", variant="primary")
                self._verdict = gr.HTML(elem_id="verdict")
                self._command = gr.Textbox(
                    first.command_line(),
                    label="The same on the command line",
                    elem_id="command",
                    interactive=False,
                    buttons=["copy"],
                    lines=2,
                )
                self._yaml = gr.Code(
                    first.as_yaml(), "yaml", label="The same as YAML", interactive=False, wrap_lines=True
                )
                gr.HTML(self._limits())
        # The names of the fields that show a mistake now.
        self._marked = gr.Textbox("[]", visible=False)
        # The model that the task was filled in for.
        self._task_of = gr.Textbox(_START["model"], visible=False)
        self.inputs = {*self._widgets.values(), self._marked, self._task_of}
        self.outputs = [*self._widgets.values(), *self._boxes, self._marked, self._verdict, self._command, self._yaml]

    def connect(self) -> None:
        changes = [widget.change for widget in (*self._widgets.values(), self._task_of)]
        gr.on(changes, self._check, self.inputs, self.outputs, trigger_mode="always_last", **QUIET)
        model, scenario = self._widgets["model"], self._widgets["scenario"]
        model.change(
            self._find_task, model, [self._widgets["task"], self._task_of], trigger_mode="always_last", **QUIET
        )
        timing = [self._widgets[item.name] for item in self._state.catalogue.groups[0].fields]
        scenario.change(self._defaults_of, scenario, timing, **QUIET)

    def submit(self, given: ByComponent) -> tuple[ByComponent, str | None]:
        """The form's updates, and the name of the new run, if there is one."""
        request = self._state.read(values := self._values(given))
        name = None
        if not request.mistakes:
            try:
                name = self._state.name_of(self._state.queue.submit(values).folder)
            except (UsageError, StorageError) as error:
                request.mistakes[""] = str(error)
        return self._updates(given, request), name

    def _add_main(self) -> None:
        presets = self._state.catalogue.configs
        models = [*(f"builtin:{name}" for name in CATALOGUE if name.endswith("small")), *_SUGGESTED]
        self._add("model", gr.Dropdown, "Choose one, or type any Hub id.", choices=models, allow_custom_value=True)
        with gr.Row():
            self._add("task", gr.Dropdown, "Filled in from the model.", choices=["auto", *sorted(TASKS)])
            self._add("scenario", gr.Dropdown, "What is timed.", choices=list(presets["scenario"]))
            self._add("hardware", gr.Dropdown, "Where it runs.", choices=list(presets["hardware"]))
        about = "Each is checked against PyTorch's answers, and takes turns with it."
        self._add("backend", gr.CheckboxGroup, about, choices=list(presets["backend"]), label="backends")

    def _add_option(self, item: Field) -> None:
        rules = item.rules
        about = rules.help + (f" At most {rules.high:,g}." if item.key in LIMITS else "")
        choices = rules.choices or (("true", "false") if item.type in (bool, bool | None) else ())
        label = item.key.rpartition(".")[2]
        if choices:
            self._add(item.name, gr.Dropdown, about, label=label, value="", choices=[("as preset", ""), *choices])
        else:
            self._add(item.name, gr.Textbox, about, label=label, placeholder=_placeholder(item.default), max_lines=1)

    def _add(self, name: str, kind: Any, about: str, **properties: Any) -> None:
        self._help[name] = _plain(about)
        usual = {"label": name, "value": _START.get(name), "elem_id": "field-" + re.sub(r"\W", "-", name)}
        self._widgets[name] = kind(info=self._help[name], interactive=True, min_width=150, **usual | properties)

    def _limits(self) -> str:
        settings = self._state.settings
        return (
            f'<p class="note">An empty option is left to the presets. Limits here: {settings.max_parameters:,} '
            f"parameters, {settings.max_memory_mib:,} MiB for a job, {settings.max_seconds / 60:g} minutes for a run, "
            f"and {MAX_WAITING} runs waiting. Each option states its own.</p>"
        )

    def _values(self, given: ByComponent) -> JsonObject:
        values = {name: given[widget] for name, widget in self._widgets.items()}
        # Run may be pressed before a new model's task has arrived.
        return values if given[self._task_of] == values["model"] else values | {"task": "auto"}

    def _check(self, given: ByComponent) -> ByComponent:
        return self._updates(given, self._state.read(self._values(given)))

    def _updates(self, given: ByComponent, request: Request) -> ByComponent:
        mistakes, chosen = request.mistakes, _chosen(self._values(given))
        updates: ByComponent = {self._marked: json.dumps(list(mistakes))}
        for name, widget in self._widgets.items():
            if name in mistakes:
                updates[widget] = gr.update(info=_plain(mistakes[name]), elem_classes=["wrong"])
            elif json.dumps(name) in str(given[self._marked]):
                updates[widget] = gr.update(info=self._help[name], elem_classes=[])
        for group, box in zip(self._state.catalogue.groups, self._boxes, strict=True):
            if any(item.name in mistakes for item in group.fields):
                updates[box] = gr.update(open=True, visible=True)
            elif group.presets:
                updates[box] = gr.update(visible=group.applies(chosen))
        updates[self._verdict] = "".join(f'<p class="wrong">{escape(text)}</p>' for text in mistakes.values())
        valid = not mistakes.keys() - {""}
        return updates | {self._command: request.command_line() * valid, self._yaml: request.as_yaml() * valid}

    def _find_task(self, model: Any) -> tuple[str, Any]:
        try:
            allowed = checked_path("model", as_text("model", model), self._state.settings)
        except UsageError:
            return "auto", model
        return guess_task(allowed, self._state.catalogue.presets), model

    def _defaults_of(self, scenario: str) -> list[Any]:
        catalogue = self._state.catalogue
        own = {key: value for key, value, _ in walk(catalogue.configs["scenario"][scenario].scenario, "scenario.")}
        return [
            gr.skip() if item.type is bool else gr.update(placeholder=_placeholder(own[item.key]))
            for item in catalogue.groups[0].fields
        ]


def _chosen(values: JsonObject) -> dict[str, list[str]]:
    return {"scenario": [values["scenario"]], "backend": values["backend"] or []}


def _placeholder(default: Any) -> str:
    return "{name:value}" if default == {} else "[a,b]" if default == [] else "" if default is None else str(default)


def _plain(text: str) -> str:
    """Gradio escapes the HTML in a field's help, but reads links and emphasis."""
    return text.replace("](", "] (").replace("*", "\u2217")
