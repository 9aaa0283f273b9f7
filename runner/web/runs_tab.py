"""The tab that follows a run, cancels it, and pushes it to the Hub."""

import asyncio
import time
from typing import Any

import gradio as gr
import huggingface_hub as hub

from runner.errors import HubError, UsageError
from runner.sharing.client import connect, patiently
from runner.sharing.push import push
from runner.web.form_tab import QUIET
from runner.web.run_view import escape, queue_line, run_html
from runner.web.state import State

_MOST_RUNS = 200
# Less than proxies commonly wait for an answer.
_HOLD_S = 25


class RunsTab:
    def __init__(self, state: State, *, oauth: bool) -> None:
        self._state, self._oauth = state, oauth
        self._queue = gr.HTML(elem_id="queue")
        # Its list is another for each visitor, as runs come. The name is looked up in any case.
        self.choice = gr.Dropdown([], label="Run", interactive=True, allow_custom_value=True)
        with gr.Row():
            self._cancel = gr.Button("Cancel", variant="stop", visible=False, scale=0)
            self._push = gr.Button("Push to the Hub", visible=False, scale=0, min_width=200)
            if oauth:
                gr.LoginButton(scale=0, min_width=260, size="md")
        self._pushed = gr.HTML(elem_id="pushed")
        self._detail = gr.HTML(elem_id="run")
        # What the visitor has been shown.
        self._seen = gr.Textbox("", visible=False)
        self.outputs = [self._queue, self.choice, self._cancel, self._push, self._detail, self._seen]

    def connect(self, blocks: Any) -> None:
        blocks.load(self.show, self.choice, self.outputs, **QUIET)
        self.choice.input(self.show, self.choice, self.outputs, **QUIET)
        self._cancel.click(self._cancel_run, self.choice, self.outputs, **QUIET)
        self._push.click(self._push_as_visitor if self._oauth else self._push_run, self.choice, self._pushed, **QUIET)
        # In two steps, so that an answer which was held cannot undo what the visitor has chosen since.
        gr.Timer(1).tick(self._wait_for_news, self._seen, **QUIET).then(
            self._show_if_new, [self.choice, self._seen], self.outputs, **QUIET
        )

    def show(self, name: str | None) -> dict[Any, Any]:
        mark, runs, queue = self._mark(), self._state.runs(), self._state.queue
        name = name if name in runs else next(iter(runs), None)
        run = queue.runs.get(runs[name]) if name else None
        labels = [(self._label(own, folder), own) for own, folder in list(runs.items())[:_MOST_RUNS]]
        is_open = bool(run and run.is_open)
        return {
            self._queue: queue_line(queue),
            self.choice: gr.update(choices=labels, value=name),
            self._cancel: gr.update(visible=is_open),
            self._push: gr.update(visible=bool(name) and not is_open),
            self._detail: run_html(runs[name], name, queue) if name else "<p>There is no run yet.</p>",
            self._seen: mark,
        }

    def _label(self, name: str, folder: Any) -> str:
        run = self._state.queue.runs.get(folder)
        return f"{name}, {run.values.get('model')}" if run else name

    def _mark(self) -> str:
        return f"{self._state.queue.version} {self._state.library.version()}"

    async def _wait_for_news(self, seen: str) -> None:
        """While a job is timed, the answer is held back. So the browser asks nothing more, and the server sleeps."""
        queue, until = self._state.queue, time.monotonic() + _HOLD_S
        while queue.is_timing and str(seen).startswith(f"{queue.version} ") and time.monotonic() < until:
            await asyncio.sleep(0.5)

    def _show_if_new(self, name: str | None, seen: str) -> Any:
        return gr.skip() if seen == self._mark() else self.show(name)

    def _cancel_run(self, name: str | None) -> dict[Any, Any]:
        if folder := self._state.runs().get(name or ""):
            self._state.queue.cancel(folder)
        return self.show(name)

    def _push_as_visitor(self, name: str | None, token: gr.OAuthToken | None) -> str:
        # Never with the Space's own token.
        return self._push_with(name, token.token) if token else '<p class="wrong">Sign in with Hugging Face first.</p>'

    def _push_run(self, name: str | None) -> str:
        if not (token := hub.get_token()):
            return (
                '<p class="wrong">This machine is not signed in to the Hub. Run <code>hf auth login</code> on it.</p>'
            )
        return self._push_with(name, token)

    def _push_with(self, name: str | None, token: str) -> str:
        try:
            if not (folder := self._state.runs().get(name or "")):
                raise UsageError("Choose a run first.")
            user = patiently("your account", connect(token).whoami)["name"]
            return f"<p>{escape(push(folder, f'{user}/benchmarks', token=token))}</p>"
        except (HubError, UsageError) as error:
            return f'<p class="wrong">{escape(error)} The results are safe here; press the button again to retry.</p>'
