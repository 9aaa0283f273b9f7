"""The first screen. It asks for a model, its examples and the limits, and runs `decide`."""

import functools
from importlib import resources
from pathlib import Path

import gradio as gr

from runner.cli.web import uploads
from runner.cli.web.decision_request import DECIDE, LIMITS, DecisionRequest
from runner.cli.web.form import QUIET, ByComponent, Form, mistakes_html
from runner.cli.web.state import State
from runner.cli.web.wording import escape
from runner.codec import JsonObject
from runner.errors import StorageError, UsageError
from runner.models.data.records import SUFFIXES

_SUGGESTED = {
    "A text classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "An embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "A chat model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "A quick try, with no download": "builtin:bert-tiny",
}
_START: JsonObject = {"hardware": "cpu"} | {name: limit.start for name, limit in LIMITS.items()}
_UPLOAD = (
    f'<input type="file" accept="{",".join(SUFFIXES)}" hidden><button class="pick">Upload a file</button>'
    '{{#if value}}<button class="remove">Remove it</button>{{/if}}'
)
_ABOUT_EXAMPLES = (
    f"A CSV, Excel, JSON, Parquet or text file of up to {uploads.MAX_BYTES // 2**20} MiB, with the column text and "
    "perhaps label. It is kept with the run. Without examples, the answers are checked on made-up inputs only."
)


class DecideTab:
    def __init__(self, state: State) -> None:
        self._state, self._form = state, Form("ask", _START)
        gr.HTML("<h2>Which model?</h2>")
        folders = ", or a folder on this machine" if state.settings.allowed else ""
        self._form.add("model", gr.Textbox, "Model", f"Its id on the Hugging Face Hub{folders}.", max_lines=1)
        with gr.Row(elem_classes="suggestions"):
            self._suggestions = {gr.Button(words, size="sm", scale=0): model for words, model in _SUGGESTED.items()}
        self._add_examples()
        gr.HTML("<h2>Which limits?</h2><p class=note>An empty field sets none.</p>")
        with gr.Row():
            for name, limit in LIMITS.items():
                self._form.add(name, gr.Textbox, limit.label, limit.about, max_lines=1)
            hardware = list(state.catalogue.configs["hardware"])
            self._form.add("hardware", gr.Dropdown, "Hardware", "What you will ship on.", choices=hardware)
        self.button = gr.Button("Find what to ship", variant="primary")
        self._verdict = gr.HTML(elem_id="ask-verdict")
        self._command = gr.HTML(elem_id="ask-command")
        self.inputs = set(self._form.parts)
        self.outputs = [*self._form.parts, self._read, self._verdict, self._command]

    def connect(self, blocks: gr.Blocks) -> None:
        self._form.restore_with(blocks, self._form.filled, self.outputs)
        changes = [widget.change for widget in self._form.widgets.values()] + [self._upload.input]
        gr.on(changes, self.check, self.inputs, self.outputs, trigger_mode="always_last", **QUIET)
        for button, model in self._suggestions.items():
            button.click(functools.partial(str, model), None, self._form.widgets["model"], **QUIET)

    def submit(self, given: ByComponent) -> tuple[ByComponent, str | None]:
        """The form's updates, and the name of the new run, if there is one."""
        request, name = self._state.read_decision(values := self._form.values(given)), None
        if not request.mistakes:
            try:
                name = self._state.name_of(self._state.queue.submit(values | {"kind": DECIDE}, request.upload).folder)
            except (UsageError, StorageError) as error:
                request.mistakes[""] = str(error)
        return self._updates(given, request) | {self._verdict: mistakes_html(request.mistakes)}, name

    def check(self, given: ByComponent) -> ByComponent:
        request = self._state.read_decision(values := self._form.values(given))
        updates = self._updates(given, request, quiet=() if values["model"] else ("model",))
        return updates | {self._verdict: ""}

    def load(self, values: JsonObject, run: Path) -> ByComponent:
        """A past run's values, with its examples as if they had just been uploaded."""
        file = uploads.kept_examples(run)
        return self._form.filled(
            values | {"examples": self._state.uploads.add(file.name, file.read_bytes()) if file else ""}
        )

    def _add_examples(self) -> None:
        gr.HTML("<h2>Which examples?</h2>")
        self._upload = self._form.widgets["examples"] = gr.HTML(
            "",
            html_template=_UPLOAD,
            js_on_load=resources.files(__package__).joinpath("upload.js").read_text("utf-8"),
            elem_id="ask-upload",
            most_bytes=uploads.MAX_BYTES,
            too_large=uploads.TOO_LARGE,
            failed=uploads.FAILED,
        )
        self._read = gr.HTML(f'<p class="note">{_ABOUT_EXAMPLES}</p>', elem_id="ask-examples")
        if self._state.settings.allowed:
            about = "A file, or a folder of images or audio, in a folder that this app may read."
            self._form.add("inputs", gr.Textbox, "Or a path", about, max_lines=1)

    def _updates(self, given: ByComponent, request: DecisionRequest, quiet: tuple[str, ...] = ()) -> ByComponent:
        """A `quiet` field has not been filled in yet, which is no mistake so far."""
        shown = {name: text for name, text in request.mistakes.items() if name not in quiet}
        read = f'<p class="read">{escape(request.examples)}</p>' if request.examples else ""
        if "examples" in shown:
            read = mistakes_html({"examples": shown["examples"]})
        command = f'<p class="note">The same in a terminal: <code>{escape(request.command_line())}</code></p>'
        return self._form.marks(given, shown) | {
            self._read: read or f'<p class="note">{_ABOUT_EXAMPLES}</p>',
            self._command: "" if request.mistakes else command,
        }
