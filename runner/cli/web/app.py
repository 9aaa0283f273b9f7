"""The Gradio app: its tabs, and how they hand over to each other."""

import functools
import os
from importlib import resources

import gradio as gr

from runner.cli.web.decide_tab import DecideTab
from runner.cli.web.decision_request import DECIDE
from runner.cli.web.form import QUIET, ByComponent
from runner.cli.web.form_tab import FormTab
from runner.cli.web.runs_tab import RunsTab
from runner.cli.web.state import State
from runner.cli.web.wording import escape

CSS = resources.files(__package__).joinpath("app.css").read_text("utf-8")
HEAD = f"<script>{resources.files(__package__).joinpath('offline.js').read_text('utf-8')}</script>"
# Gradio's own fonts come from Google.
THEME = gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
THEME.set(body_text_color_subdued="*neutral_500", block_label_text_color="*neutral_700")


def build_app(state: State) -> gr.Blocks:
    title = state.settings.front.title or "runner"
    with gr.Blocks(title=title, analytics_enabled=False, fill_width=True) as blocks:
        logout = '<a href="logout?all_session=false" target="_self">Log out</a>' if state.settings.logins else ""
        gr.HTML(f'<div id="top"><h1>{escape(title)}</h1><p>Finds the fastest way to ship a model.</p>{logout}</div>')
        with gr.Tabs() as tabs:
            with gr.Tab("Decide", id=DECIDE), gr.Column(elem_id="decide"):
                decide = DecideTab(state)
            with gr.Tab("All options", id="form"):
                form = FormTab(state)
            with gr.Tab("Runs", id="runs", render_children=True):
                # Off a Space, Gradio would mock the sign-in and hand the browser this machine's token.
                runs = RunsTab(state, oauth=bool(gr.utils.get_space() and os.environ.get("OAUTH_CLIENT_ID")))
            with gr.Tab("Leaderboard", id="results"):
                frame = '<iframe src="report" title="Leaderboard" allow="clipboard-write"></iframe>'
                gr.HTML(f'{frame}<p><a href="report" target="_blank">Open it on its own</a></p>', elem_id="results")

        def submit(tab: DecideTab | FormTab, given: ByComponent) -> ByComponent:
            updates, name = tab.submit(given)
            return updates | runs.open(name) | {tabs: gr.Tabs(selected="runs")} if name else updates

        def load(seen: str) -> ByComponent:
            if not (run := state.queue.runs.get(runs.shown(seen) or state.settings.paths[0])):
                return {tabs: gr.skip()}
            if run.values.get("kind") == DECIDE:
                return decide.load(run.values, run.folder) | {tabs: gr.Tabs(selected=DECIDE)}
            return form.load(run.values) | {tabs: gr.Tabs(selected="form")}

        loaded = runs.edit.click(load, runs.seen, [*decide.outputs, *form.outputs, tabs], **QUIET)
        for tab in (decide, form):
            tab.connect(blocks)
            tab.button.click(functools.partial(submit, tab), tab.inputs, [*tab.outputs, *runs.outputs, tabs], **QUIET)
            loaded.then(tab.check, tab.inputs, tab.outputs, **QUIET)
        runs.connect(blocks)
    # No event uses Gradio's queue, which would otherwise poll up to a thousand times a second.
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 5
    # On a Space, the page would otherwise fetch a header from the Hub, and a font from Google.
    blocks.space_id = None
    return blocks
