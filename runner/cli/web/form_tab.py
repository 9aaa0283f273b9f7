"""The form that has every option, and runs a sweep over backends."""

from typing import Any

import gradio as gr

from runner.cli.web.fields import LIMITS, Field
from runner.cli.web.form import QUIET, ByComponent, Form, mistakes_html
from runner.cli.web.queue import MAX_WAITING
from runner.cli.web.request import Request, checked_model
from runner.cli.web.state import State
from runner.cli.web.tasks import guess_task
from runner.codec import JsonObject
from runner.errors import StorageError, UsageError
from runner.models.tasks import TASKS
from runner.schema.option import walk

_START: JsonObject = {
    "model": "builtin:bert-small",
    "task": "text-classification",
    "scenario": "inference",
    "hardware": "cpu",
    "backend": ["pytorch", "openvino"],
}
_SCENARIOS = {
    "inference": "One call at a time",
    "generation": "Generating text",
    "load": "Serving traffic",
    "training": "Training steps",
    "export": "Converting the model",
}


class FormTab:
    def __init__(self, state: State) -> None:
        self._state, self._form = state, Form("field", _START)
        with gr.Row():
            with gr.Column(scale=3):
                self._add_main()
                self._boxes = []
                for group in state.catalogue.groups:
                    with gr.Accordion(group.title, open=False, visible=group.applies(_chosen(_START))) as box:
                        for start in range(0, len(group.fields), 2):
                            with gr.Row():
                                for item in group.fields[start : start + 2]:
                                    self._add_option(item)
                    self._boxes.append(box)
            with gr.Column(scale=2):
                self._add_outcome(state.read(_START))
        # The model that the task was filled in for.
        self._task_of = gr.Textbox(_START["model"], visible=False)
        self.inputs = {*self._form.parts, self._task_of}
        self.outputs = [*self._form.parts, self._task_of, *self._boxes, self._verdict, self._command, self._yaml]

    def connect(self, blocks: gr.Blocks) -> None:
        widgets = self._form.widgets
        self._form.restore_with(blocks, self.load, self.outputs).then(self.check, self.inputs, self.outputs, **QUIET)
        changes = [widget.change for widget in (*widgets.values(), self._task_of)]
        gr.on(changes, self.check, self.inputs, self.outputs, trigger_mode="always_last", **QUIET)
        # Not while it is typed: each half of an id would be looked up on the Hub.
        typed = [widgets["model"].blur, widgets["model"].submit]
        gr.on(typed, self._find_task, [widgets["model"], self._task_of], [widgets["task"], self._task_of], **QUIET)
        timing = [widgets[item.name] for item in self._state.catalogue.groups[0].fields]
        widgets["scenario"].change(self._defaults_of, widgets["scenario"], timing, **QUIET)

    def submit(self, given: ByComponent) -> tuple[ByComponent, str | None]:
        """The form's updates, and the name of the new run, if there is one."""
        request, name = self._state.read(values := self._values(given)), None
        if not request.mistakes:
            try:
                name = self._state.name_of(self._state.queue.submit(values).folder)
            except (UsageError, StorageError) as error:
                request.mistakes[""] = str(error)
        return self._updates(given, request), name

    def check(self, given: ByComponent) -> ByComponent:
        return self._updates(given, self._state.read(self._values(given)))

    def load(self, values: JsonObject) -> ByComponent:
        return self._form.filled({"task": "auto"} | values) | {self._task_of: str(values.get("model", ""))}

    def _add_main(self) -> None:
        presets, add = self._state.catalogue.configs, self._form.add
        about = "Its id on the Hugging Face Hub, a folder that this app may read, or builtin:bert-small for a try."
        add("model", gr.Textbox, "Model", about, max_lines=1)
        with gr.Row():
            add("task", gr.Dropdown, "Task", "Filled in from the model.", choices=["auto", *sorted(TASKS)])
            scenarios = [(_SCENARIOS.get(name, name), name) for name in presets["scenario"]]
            add("scenario", gr.Dropdown, "What to time", "The key is scenario.", choices=scenarios)
            add("hardware", gr.Dropdown, "Hardware", "Where it runs.", choices=list(presets["hardware"]))
        about = "Each is timed in turns with PyTorch, and must give PyTorch's answers."
        add("backend", gr.CheckboxGroup, "Runtimes to compare", about, choices=list(presets["backend"]))

    def _add_option(self, item: Field) -> None:
        rules = item.rules
        about = rules.help + (f" At most {rules.high:,g}." if item.key in LIMITS else "") + f" `{item.key}`"
        if choices := rules.choices or (("true", "false") if item.type in (bool, bool | None) else ()):
            self._form.add(item.name, gr.Dropdown, item.label, about, choices=[("the default", ""), *choices])
        else:
            self._form.add(
                item.name, gr.Textbox, item.label, about, placeholder=_placeholder(item.default), max_lines=1
            )

    def _add_outcome(self, first: Request) -> None:
        settings = self._state.settings
        self.button = gr.Button("Run", variant="primary")
        self._verdict = gr.HTML(elem_id="verdict")
        self._command = gr.Textbox(
            first.command_line(),
            label="The same in a terminal",
            elem_id="command",
            interactive=False,
            buttons=["copy"],
            lines=2,
        )
        self._yaml = gr.Code(first.as_yaml(), "yaml", label="The same as YAML", interactive=False, wrap_lines=True)
        gr.HTML(
            f'<p class="note">An empty field keeps its default. This app allows {settings.max_parameters:,} '
            f"parameters, {settings.max_memory_mib:,} MiB for a job, {settings.max_seconds / 60:g} minutes for a run, "
            f"and {MAX_WAITING} waiting runs.</p>"
        )

    def _values(self, given: ByComponent) -> JsonObject:
        values = self._form.values(given)
        # Run may be pressed before a new model's task has arrived.
        return values if given[self._task_of] == values["model"] else values | {"task": "auto"}

    def _updates(self, given: ByComponent, request: Request) -> ByComponent:
        mistakes, values = request.mistakes, self._values(given)
        updates = self._form.marks(given | {self._form.widgets["task"]: values["task"]}, mistakes)
        for group, box in zip(self._state.catalogue.groups, self._boxes, strict=True):
            if any(item.name in mistakes for item in group.fields):
                updates[box] = gr.update(open=True, visible=True)
            elif group.presets:
                updates[box] = gr.update(visible=group.applies(_chosen(values)))
        valid = not mistakes.keys() - {""}
        texts = {self._command: request.command_line() * valid, self._yaml: request.as_yaml() * valid}
        return updates | texts | {self._verdict: mistakes_html(mistakes)}

    def _find_task(self, model: Any, earlier: Any) -> Any:
        if model == earlier:  # The visitor may have chosen another task since.
            return gr.skip()
        try:
            return guess_task(checked_model(model, self._state.settings), self._state.catalogue.presets), model
        except UsageError:
            return "auto", model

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
