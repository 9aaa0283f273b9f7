"""The layout of the form that has every option. Its task and its placeholders follow the model and the scenario."""

from typing import Any

import gradio as gr

from runner.cli.web.form_tab import QUIET, ByComponent, FormTab, mistakes_html
from runner.cli.web.forms.base import Request, Values
from runner.cli.web.forms.safety import checked_model, checked_text
from runner.cli.web.forms.sweep import SweepForm, placeholder
from runner.cli.web.state import State
from runner.cli.web.task_guess import guess_task
from runner.cli.web.templating import snippet
from runner.codec import JsonObject
from runner.errors import UsageError
from runner.schema.option import walk


class SweepTab(FormTab):
    form: SweepForm

    def __init__(self, state: State) -> None:
        super().__init__(state, state.sweep_form, "field")
        self._groups = self.form.catalogue.groups
        # The options that every scenario has, each with its own defaults.
        self._timing = self._groups[0].options
        start = {name: field.start for name, field in self.form.fields.items()}
        with gr.Row():
            with gr.Column(scale=3):
                self._add_fields(start)
            with gr.Column(scale=2):
                self._add_button("Run", "verdict")
                self._add_command(self.form.check(start))
        # The model that the task was filled in for.
        self._task_of = gr.Textbox(str(start["model"]), visible=False)
        self.inputs.add(self._task_of)
        self.outputs += [self._task_of, *self._boxes, self._command, self._yaml]

    def connect(self, blocks: gr.Blocks) -> None:
        super().connect(blocks)
        model = self._widgets["model"]
        # Not while it is typed: each half of an id would be looked up on the Hub.
        typed = [model.blur, model.submit]
        gr.on(typed, self._find_task, [model, self._task_of], [self._widgets["task"], self._task_of], **QUIET)
        scenario = self._widgets["scenario"]
        scenario.change(self._placeholders, scenario, [self._widgets[option.name] for option in self._timing], **QUIET)

    def _add_fields(self, start: Values) -> None:
        self._add("model")
        with gr.Row():
            for name in ("task", "scenario", "hardware"):
                self._add(name)
        self._add("backend")
        self._boxes = []
        for group in self._groups:
            with gr.Accordion(group.title, open=False, visible=self.form.applies(group, start)) as box:
                for first in range(0, len(group.options), 2):
                    with gr.Row():
                        for option in group.options[first : first + 2]:
                            self._add(option.name)
            self._boxes.append(box)

    def _add_command(self, request: Request) -> None:
        self._command = gr.Textbox(
            request.command_line(),
            label="The same in a terminal",
            elem_id="command",
            interactive=False,
            buttons=["copy"],
            lines=2,
        )
        self._yaml = gr.Code(request.yaml, "yaml", label="The same as YAML", interactive=False, wrap_lines=True)
        gr.HTML(snippet("paragraph", "An empty field keeps its default.", "note"))
        self._add_the_apps_limits()

    def _changes(self) -> list[Any]:
        return [*super()._changes(), self._task_of.change]

    def _values(self, given: ByComponent) -> JsonObject:
        values = super()._values(given)
        # Run may be pressed before a new model's task has arrived.
        if given[self._task_of] != values["model"]:
            values["task"] = "auto"
        return values

    def _fill(self, values: Values) -> ByComponent:
        return super()._fill({"task": "auto", **values}) | {self._task_of: str(values.get("model", ""))}

    def _show(self, values: Values, request: Request) -> ByComponent:
        updates: ByComponent = {
            self._command: request.command_line(),
            self._yaml: request.yaml,
            self._mistakes: mistakes_html(request),
        }
        for group, box in zip(self._groups, self._boxes, strict=True):
            if any(option.name in request.mistakes for option in group.options):
                updates[box] = gr.update(open=True, visible=True)
            elif group.only_for:
                updates[box] = gr.update(visible=self.form.applies(group, values))
        return updates

    def _find_task(self, typed: Any, earlier: Any) -> Any:
        if typed == earlier:  # The visitor may have chosen another task since.
            return gr.skip()
        try:
            model = checked_model(checked_text("model", typed), self.form.settings)
        except UsageError:
            return "auto", typed
        return guess_task(model, self.form.catalogue.presets), typed

    def _placeholders(self, scenario: str) -> list[Any]:
        options = self.form.catalogue.configs["scenario"][scenario].scenario
        defaults = {key: default for key, default, _ in walk(options, "scenario.")}
        return [
            gr.skip() if option.type is bool else gr.update(placeholder=placeholder(defaults[option.key]))
            for option in self._timing
        ]
