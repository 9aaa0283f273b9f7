"""The tab that lists the runs, follows one, cancels or resumes it, and pushes it to the Hub."""

from pathlib import Path

import gradio as gr
import huggingface_hub as hub

from runner.cli.web.form_tab import QUIET
from runner.cli.web.state import State
from runner.cli.web.templating import resource, snippet
from runner.errors import HubError, UsageError
from runner.runs.sharing.client import connect, with_retries
from runner.runs.sharing.push import push

_SHOW_IT_AGAIN = "() => { dispatchEvent(new Event('run-changed')); }"


class RunsTab:
    """runs.js fills it from `RunsPanel`, and passes on each press of a button with the run's name."""

    def __init__(self, state: State, *, oauth: bool) -> None:
        self._state = state
        self._oauth = oauth
        if oauth:
            with gr.Row():
                gr.LoginButton(scale=0, min_width=260, size="md")
        self._message = gr.HTML(elem_id="said")
        self.panel = gr.HTML(html_template=snippet("panel"), js_on_load=resource("runs.js"))

    def connect(self) -> None:
        self.panel.clear(None, None, self._message, js="() => ''")
        self.panel.cancel(self._cancel, None, self._message, **QUIET).then(None, js=_SHOW_IT_AGAIN)
        self.panel.resume(self._resume, None, self._message, **QUIET).then(None, js=_SHOW_IT_AGAIN)
        self.panel.push(self._push_as_visitor if self._oauth else self._push, None, self._message, **QUIET)

    def folder_of(self, press: gr.EventData) -> Path | None:
        return self._state.runs().get(str(press.run))

    def _cancel(self, press: gr.EventData) -> str:
        if folder := self.folder_of(press):
            self._state.queue.cancel(folder)
        return ""

    def _resume(self, press: gr.EventData) -> str:
        try:
            if folder := self.folder_of(press):
                self._state.queue.resume(folder)
        except UsageError as error:
            return snippet("mistakes", [error])
        return ""

    def _push_as_visitor(self, press: gr.EventData, token: gr.OAuthToken | None) -> str:
        # Never with the Space's token.
        if not token:
            return snippet("mistakes", ["Sign in with Hugging Face first."])
        return self._push_with(press, token.token)

    def _push(self, press: gr.EventData) -> str:
        token = hub.get_token()
        return self._push_with(press, token) if token else snippet("machine_not_signed_in")

    def _push_with(self, press: gr.EventData, token: str) -> str:
        try:
            if not (folder := self.folder_of(press)):
                raise UsageError("Choose a run first.")
            user = with_retries("your account", connect(token).whoami)["name"]
            return snippet("paragraph", push(folder, f"{user}/benchmarks", token=token))
        except (HubError, UsageError) as error:
            return snippet("mistakes", [f"{error} The results are safe here; press the button again to retry."])
