"""The Gradio app: its tabs, and how they hand over to each other."""

import functools
import os
from importlib import resources

import gradio as gr
from markupsafe import Markup

from runner.cli.web.decide_tab import DecideTab
from runner.cli.web.form_tab import QUIET, ByComponent, FormTab
from runner.cli.web.runs_tab import RunsTab
from runner.cli.web.state import State
from runner.cli.web.sweep_tab import SweepTab
from runner.cli.web.templating import snippet

CSS = resources.files(__package__).joinpath("app.css").read_text("utf-8")
HEAD = snippet("script", Markup(resources.files(__package__).joinpath("offline.js").read_text("utf-8")))
# Gradio's own fonts come from Google.
THEME = gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
THEME.set(body_text_color_subdued="*neutral_500", block_label_text_color="*neutral_700")


def build_app(state: State) -> gr.Blocks:
    title = state.settings.front.title or "runner"
    with gr.Blocks(title=title, analytics_enabled=False, fill_width=True) as blocks:
        gr.HTML(snippet("top", title, bool(state.settings.logins)))
        with gr.Tabs() as tabs:
            with gr.Tab("Decide", id=state.decide_form.kind), gr.Column(elem_id="decide"):
                decide = DecideTab(state)
            with gr.Tab("All options", id=state.sweep_form.kind):
                sweep = SweepTab(state)
            with gr.Tab("Runs", id="runs", render_children=True):
                # Off a Space, Gradio would mock the sign-in and hand the browser this machine's token.
                runs = RunsTab(state, oauth=bool(gr.utils.get_space() and os.environ.get("OAUTH_CLIENT_ID")))
            with gr.Tab("Leaderboard", id="results"):
                gr.HTML(snippet("leaderboard"), elem_id="results")
        form_tabs = {tab.form.kind: tab for tab in (decide, sweep)}

        def submit(tab: FormTab, given: ByComponent) -> ByComponent:
            updates, run = tab.submit(given)
            if run:
                updates |= runs.open(state.name_of(run.folder)) | {tabs: gr.Tabs(selected="runs")}
            return updates

        def load(seen: str) -> ByComponent:
            folder = runs.shown(seen)
            run = state.queue.runs.get(folder) if folder else None
            if not run:
                return {tabs: gr.skip()}
            kind = state.form_of(run).kind
            return form_tabs[kind].load(run) | {tabs: gr.Tabs(selected=kind)}

        loaded = runs.edit.click(load, runs.seen, [*decide.outputs, *sweep.outputs, tabs], **QUIET)
        for tab in form_tabs.values():
            tab.connect(blocks)
            tab.button.click(functools.partial(submit, tab), tab.inputs, [*tab.outputs, *runs.outputs, tabs], **QUIET)
            loaded.then(tab.check, tab.inputs, tab.outputs, **QUIET)
        runs.connect(blocks)
    # No event uses Gradio's queue, which would otherwise poll up to a thousand times a second.
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 5
    # On a Space, the page would otherwise fetch a header from the Hub, and a font from Google.
    blocks.space_id = None
    return blocks
