"""The tab that lists the runs, follows one, cancels or resumes it, and pushes it to the Hub."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any, Literal

import gradio as gr
import huggingface_hub as hub

from runner.cli.web.form_tab import QUIET, ByComponent
from runner.cli.web.run_list import RunList
from runner.cli.web.run_view import run_html
from runner.cli.web.state import State
from runner.cli.web.templating import snippet
from runner.errors import HubError, UsageError
from runner.runs.sharing.client import connect, with_retries
from runner.runs.sharing.push import push

# Less than proxies commonly wait for an answer.
_HOLD_S = 25
_LEAST_HOLD_S = 8
_ON_A_CLICK = """element.addEventListener("click", ({ target }) => {
  const run = target.closest("tr")?.querySelector("[data-run]")?.dataset.run;
  if (run) trigger("select", { run });
});"""


class RunsTab:
    def __init__(self, state: State, *, oauth: bool) -> None:
        self._state = state
        self._oauth = oauth
        self._runs = RunList(state)
        # The run that the visitor has opened. Without one, the table of all shows.
        self.choice = gr.Textbox("", visible=False)
        self._list = gr.HTML(elem_id="run-list", js_on_load=_ON_A_CLICK)
        with gr.Row(elem_classes="actions"):
            self._back = _hidden_button("All runs")
            self._cancel = _hidden_button("Cancel", "stop")
            self._resume = _hidden_button("Resume")
            self.edit = _hidden_button("Load into the form")
            self._push = _hidden_button("Push to the Hub")
            if oauth:
                gr.LoginButton(scale=0, min_width=260, size="md")
        self._message = gr.HTML(elem_id="said")
        self._detail = gr.HTML(elem_id="run")
        # What the visitor has been shown: the version of the results, and the name of the run.
        self.seen = gr.Textbox("", visible=False)
        buttons = (self._back, self._cancel, self._resume, self.edit, self._push)
        self.outputs = [self.choice, self._list, *buttons, self._message, self._detail, self.seen]

    def connect(self, blocks: gr.Blocks) -> None:
        blocks.load(self._show, self.choice, self.outputs, **QUIET)
        self._list.select(self._open_clicked, None, self.outputs, **QUIET)
        self._back.click(lambda: self.open(""), None, self.outputs, **QUIET)
        self._cancel.click(self._cancel_run, self.seen, self.outputs, **QUIET)
        self._resume.click(self._resume_run, self.seen, self.outputs, **QUIET)
        self._push.click(self._push_as_visitor if self._oauth else self._push_run, self.seen, self._message, **QUIET)
        # In two steps, so that the second knows what the visitor has chosen while the first was held.
        gr.Timer(1).tick(self._wait_for_news, self.seen, **QUIET).then(
            self._show_if_new, [self.choice, self.seen], self.outputs, **QUIET
        )

    def open(self, name: str) -> ByComponent:
        """Polling must not choose a run, as a late reply would undo the visitor's newer choice."""
        return self._show(name) | {self.choice: name, self._message: ""}

    def shown(self, seen: str) -> Path | None:
        """A button acts on the run that the visitor is looking at."""
        return self._state.runs().get(str(seen).partition("|")[2])

    def _open_clicked(self, event: gr.EventData) -> ByComponent:
        return self.open(str(event.run))

    def _show(self, name: str) -> ByComponent:
        version = self._version()
        queue = self._state.queue
        folder = self._state.runs().get(name)
        run = queue.runs.get(folder) if folder else None
        is_open = run is not None and run.is_open
        return {
            self._back: gr.update(visible=folder is not None),
            self._cancel: gr.update(visible=is_open),
            self._resume: gr.update(visible=run is not None and not is_open),
            self.edit: gr.update(visible=run is not None),
            self._push: gr.update(visible=folder is not None and not is_open),
            self._list: "" if folder else self._runs.html(),
            self._detail: run_html(folder, name, queue) if folder else "",
            self.seen: f"{version}|{name}",
        }

    def _version(self) -> str:
        return f"{self._state.queue.version} {self._state.library.version()}"

    async def _wait_for_news(self, seen: str) -> None:
        """A long poll. Each reply costs the browser half a second of CPU, which could disturb a job's timing."""
        queue = self._state.queue
        until = time.monotonic() + _HOLD_S
        with contextlib.suppress(asyncio.CancelledError):  # The server is stopping.
            # A race changes its stage every moment, and a page that followed each change would disturb it.
            await asyncio.sleep(_LEAST_HOLD_S if len(queue.stages) > 1 else 0)
            while time.monotonic() < until and not self._state.is_stopping():
                if not str(seen).startswith(f"{await asyncio.to_thread(self._version)}|"):
                    return
                await asyncio.sleep(0.5)

    def _show_if_new(self, name: str, seen: str) -> Any:
        return gr.skip() if seen == f"{self._version()}|{name}" else self._show(name)

    def _cancel_run(self, seen: str) -> ByComponent:
        if folder := self.shown(seen):
            self._state.queue.cancel(folder)
        return self.open(self._state.name_of(folder) if folder else "")

    def _resume_run(self, seen: str) -> ByComponent:
        try:
            if folder := self.shown(seen):
                self._state.queue.resume(folder)
        except UsageError as error:
            return {self._message: snippet("mistakes", [error])}
        return self.open(self._state.name_of(folder) if folder else "")

    def _push_as_visitor(self, seen: str, token: gr.OAuthToken | None) -> str:
        # Never with the Space's token.
        if not token:
            return snippet("mistakes", ["Sign in with Hugging Face first."])
        return self._push_with(seen, token.token)

    def _push_run(self, seen: str) -> str:
        token = hub.get_token()
        return self._push_with(seen, token) if token else snippet("machine_not_signed_in")

    def _push_with(self, seen: str, token: str) -> str:
        try:
            if not (folder := self.shown(seen)):
                raise UsageError("Choose a run first.")
            user = with_retries("your account", connect(token).whoami)["name"]
            return snippet("paragraph", push(folder, f"{user}/benchmarks", token=token))
        except (HubError, UsageError) as error:
            return snippet("mistakes", [f"{error} The results are safe here; press the button again to retry."])


def _hidden_button(words: str, variant: Literal["secondary", "stop"] = "secondary") -> gr.Button:
    return gr.Button(words, size="md", variant=variant, visible=False, scale=0)
