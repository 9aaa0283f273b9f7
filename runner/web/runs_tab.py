"""The tab that follows a run, cancels it, and pushes it to the Hub."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any

import gradio as gr
import huggingface_hub as hub

from runner.errors import HubError, UsageError
from runner.sharing.client import connect, with_retries
from runner.sharing.push import push
from runner.web.form_tab import QUIET, ByComponent
from runner.web.run_view import escape, queue_line, run_html
from runner.web.state import State

_MAX_RUNS = 200
_NEWEST = ("The newest", "")
# Less than proxies commonly wait for an answer.
_HOLD_S = 25


class RunsTab:
    def __init__(self, state: State, *, oauth: bool) -> None:
        self._state, self._oauth = state, oauth
        self._queue = gr.HTML(elem_id="queue")
        # Gradio would check a choice against the initial list, which grows. `show` validates the name instead.
        self.choice = gr.Dropdown([_NEWEST], value="", label="Run", interactive=True, allow_custom_value=True)
        with gr.Row():
            self._cancel = gr.Button("Cancel", variant="stop", visible=False, scale=0)
            self._push = gr.Button("Push to the Hub", visible=False, scale=0, min_width=200)
            if oauth:
                gr.LoginButton(scale=0, min_width=260, size="md")
        self._pushed = gr.HTML(elem_id="pushed")
        self._detail = gr.HTML(elem_id="run")
        # What the visitor has been shown: the version of the results, and the name of the run.
        self._seen = gr.Textbox("", visible=False)
        self.outputs = [self._queue, self.choice, self._cancel, self._push, self._detail, self._seen]

    def connect(self, blocks: gr.Blocks) -> None:
        blocks.load(self.show, self.choice, self.outputs, **QUIET)
        self.choice.input(self.show, self.choice, self.outputs, **QUIET)
        self._cancel.click(self._cancel_run, self._seen, self.outputs, **QUIET)
        self._push.click(self._push_as_visitor if self._oauth else self._push_run, self._seen, self._pushed, **QUIET)
        # In two steps, so that the second knows what the visitor has chosen while the first was held.
        gr.Timer(1).tick(self._wait_for_news, self._seen, **QUIET).then(
            self._show_if_new, [self.choice, self._seen], self.outputs, **QUIET
        )

    def show(self, name: str | None, *, choose: bool = False) -> ByComponent:
        """`choose` also selects the run. Polling must not, as a late reply would undo the visitor's newer choice."""
        version, runs, queue = self._version(), self._state.runs(), self._state.queue
        name = name if name in runs else next(iter(runs), None)
        run = queue.runs.get(runs[name]) if name else None
        labels = [(self._label(own, folder), own) for own, folder in list(runs.items())[:_MAX_RUNS]]
        is_open = bool(run and run.is_open)
        return {
            self._queue: queue_line(queue),
            self.choice: gr.update(choices=[_NEWEST, *labels], **({"value": name} if choose else {})),
            self._cancel: gr.update(visible=is_open),
            self._push: gr.update(visible=bool(name) and not is_open),
            self._detail: run_html(runs[name], name, queue) if name else "<p>There is no run yet.</p>",
            self._seen: f"{version}|{name}",
        }

    def _label(self, name: str, folder: Path) -> str:
        run = self._state.queue.runs.get(folder)
        return f"{name}, {run.values.get('model')}" if run else name

    def _version(self) -> str:
        return f"{self._state.queue.version} {self._state.library.version()}"

    async def _wait_for_news(self, seen: str) -> None:
        """A long poll: the reply is held back while a job is timed, so that the server does not disturb the timing."""
        queue, until = self._state.queue, time.monotonic() + _HOLD_S
        with contextlib.suppress(asyncio.CancelledError):  # The server is stopping.
            while queue.is_timing and str(seen).startswith(f"{queue.version} ") and time.monotonic() < until:
                await asyncio.sleep(0.5)

    def _show_if_new(self, name: str | None, seen: str) -> Any:
        version, _, shown = str(seen).partition("|")
        return gr.skip() if version == self._version() and (not name or name == shown) else self.show(name)

    def _shown(self, seen: str) -> Path | None:
        """A button acts on the run that the visitor is looking at."""
        return self._state.runs().get(str(seen).partition("|")[2])

    def _cancel_run(self, seen: str) -> ByComponent:
        if folder := self._shown(seen):
            self._state.queue.cancel(folder)
        return self.show(self._state.name_of(folder) if folder else None, choose=True)

    def _push_as_visitor(self, seen: str, token: gr.OAuthToken | None) -> str:
        # Never with the Space's own token.
        return self._push_with(seen, token.token) if token else '<p class="wrong">Sign in with Hugging Face first.</p>'

    def _push_run(self, seen: str) -> str:
        if not (token := hub.get_token()):
            return (
                '<p class="wrong">This machine is not signed in to the Hub. Run <code>hf auth login</code> on it.</p>'
            )
        return self._push_with(seen, token)

    def _push_with(self, seen: str, token: str) -> str:
        try:
            if not (folder := self._shown(seen)):
                raise UsageError("Choose a run first.")
            user = with_retries("your account", connect(token).whoami)["name"]
            return f"<p>{escape(push(folder, f'{user}/benchmarks', token=token))}</p>"
        except (HubError, UsageError) as error:
            return f'<p class="wrong">{escape(error)} The results are safe here; press the button again to retry.</p>'
