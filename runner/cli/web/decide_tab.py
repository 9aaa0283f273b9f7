"""The layout of the first screen, with its suggested models and its upload."""

import json
from typing import Any

import gradio as gr

from runner.cli.web import uploads
from runner.cli.web.form_tab import ByComponent, FormTab
from runner.cli.web.forms.base import Request, Values
from runner.cli.web.forms.decide import LIMITS
from runner.cli.web.run import Run
from runner.cli.web.state import State
from runner.cli.web.templating import resource, snippet
from runner.models.data.records import SUFFIXES

_SUGGESTED = {
    "A text classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "An embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "A chat model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "A quick try, with no download": "builtin:bert-tiny",
}


class DecideTab(FormTab):
    def __init__(self, state: State) -> None:
        super().__init__(state, state.decide_form, "ask")
        gr.HTML(snippet("heading", "Which model?"))
        self._add("model")
        with gr.Row(elem_classes="suggestions"):
            self._suggestions = {gr.Button(words, size="sm", scale=0): model for words, model in _SUGGESTED.items()}
        gr.HTML(snippet("heading", "Which examples?"))
        self._add_upload()
        self._examples = gr.HTML(self._about_examples(Request()), elem_id="ask-examples")
        if state.settings.allowed:
            self._add("inputs")
        gr.HTML(snippet("heading", "Which limits?"))
        with gr.Row():
            for name in (*LIMITS, "hardware"):
                self._add(name)
        self._add_button("Find what to ship", "ask-verdict")
        self._command = gr.HTML(elem_id="ask-command")
        self._add_the_apps_limits()
        self.outputs += [self._examples, self._command]

    def connect(self, blocks: gr.Blocks) -> None:
        super().connect(blocks)
        # Both happen in the browser, so that a slow connection cannot let the run start first.
        for button, model in self._suggestions.items():
            button.click(None, None, self._widgets["model"], js=f"() => {json.dumps(model)}")
        upload = self._widgets["examples"]
        waits = f"(handle) => ({{ __type__: 'update', interactive: handle !== {json.dumps(uploads.UNDER_WAY)} }})"
        upload.input(None, upload, self.button, js=waits)

    def check(self, given: ByComponent) -> ByComponent:
        values = self._values(given)
        request = self.form.check(values)
        if not values["model"]:  # That is no mistake until the button is pressed.
            del request.mistakes["model"]
        return self._updates(given, values, request)

    def load(self, run: Run) -> ByComponent:
        """With its examples as if they had just been uploaded."""
        file = uploads.kept_examples(run.folder)
        handle = self._state.uploads.add(file.name, file.read_bytes()) if file else ""
        return self._fill(run.values | {"examples": handle})

    def _add_upload(self) -> None:
        widget = gr.HTML(
            "",
            html_template=snippet("upload", self.form.fields["examples"].label, SUFFIXES),
            js_on_load=resource("upload.js"),
            elem_id="ask-upload",
            most_bytes=uploads.MAX_BYTES,
            too_large=uploads.TOO_LARGE,
            failed=uploads.FAILED,
            under_way=uploads.UNDER_WAY,
        )
        self._register("examples", widget)

    def _fill(self, values: Values) -> ByComponent:
        if values.get("examples") == uploads.UNDER_WAY:  # The page was left during the upload.
            values = {**values, "examples": f"{uploads.FAILED}The upload did not finish. Upload the file again."}
        return super()._fill(values)

    def _changes(self) -> list[Any]:
        return [*super()._changes(), self._widgets["examples"].input]

    def _show(self, values: Values, request: Request) -> ByComponent:
        is_uploading = values["examples"] == uploads.UNDER_WAY
        return {
            self._examples: snippet("paragraph", "Uploading…") if is_uploading else self._about_examples(request),
            self._command: snippet("command", request.command_line()) if request.commands else "",
            self._mistakes: "",
        }

    def _about_examples(self, request: Request) -> str:
        if "examples" in request.mistakes:
            return snippet("mistakes", [request.mistakes["examples"]])
        if request.examples_read:
            return snippet("paragraph", request.examples_read, "read")
        return snippet("paragraph", self.form.fields["examples"].help, "note")
