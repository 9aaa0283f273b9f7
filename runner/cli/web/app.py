"""The Gradio app: its tabs, and how they hand over to each other."""

import functools
import json
import os
from typing import Any
from urllib.parse import urlencode

import gradio as gr
from markupsafe import Markup

from runner.cli.web.decide_tab import DecideTab
from runner.cli.web.form_tab import QUIET, ByComponent, FormTab
from runner.cli.web.runs_tab import RunsTab
from runner.cli.web.state import State
from runner.cli.web.sweep_tab import SweepTab
from runner.cli.web.templating import resource, snippet

CSS = resource("app.css")
HEAD = snippet("script", Markup(resource("offline.js") + resource("address.js")))
# Gradio's own fonts come from Google.
THEME = gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
THEME.set(body_text_color_subdued="*neutral_500", block_label_text_color="*neutral_700")


def build_app(state: State) -> gr.Blocks:
    title = state.settings.front.title or "runner"
    with gr.Blocks(title=title, analytics_enabled=False, fill_width=True) as blocks:
        top = gr.HTML(
            snippet("top", title, bool(state.settings.logins)),
            js_on_load='addEventListener("hashchange", () => trigger("navigate"));',
        )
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
        # The address that a handler sends the browser to. With an empty one, it stays.
        next_address = gr.Textbox("", visible=False)
        go = {"fn": None, "inputs": next_address, "js": "(hash) => address.go(hash)"}

        def submit(tab: FormTab, given: ByComponent) -> ByComponent:
            updates, run = tab.submit(given)
            return updates | {next_address: urlencode({"run": state.name_of(run.folder)}) if run else ""}

        def load(press: gr.EventData) -> ByComponent:
            folder = runs.folder_of(press)
            run = state.queue.runs.get(folder) if folder else None
            if not run:
                return {next_address: ""}
            kind = state.form_of(run).kind
            return form_tabs[kind].load(run) | {next_address: urlencode({"tab": kind})}

        loaded = runs.panel.edit(load, None, [*decide.outputs, *sweep.outputs, next_address], **QUIET)
        loaded.success(**go)
        for tab in form_tabs.values():
            tab.connect(blocks)
            pressed = tab.button.click(
                functools.partial(submit, tab), tab.inputs, [*tab.outputs, next_address], **QUIET
            )
            pressed.success(**go)
            loaded.then(tab.check, tab.inputs, tab.outputs, **QUIET)
        runs.connect()
        _keep_in_step_with_the_address(tabs, [blocks.load, top.navigate])
    # No event uses Gradio's queue, which would otherwise poll up to a thousand times a second.
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 5
    # On a Space, the page would otherwise fetch a header from the Hub, and a font from Google.
    blocks.space_id = None
    return blocks


def _keep_in_step_with_the_address(tabs: gr.Tabs, address_changes: list[Any]) -> None:
    children = [tab for tab in tabs.children if isinstance(tab, gr.Tab)]
    ids = json.dumps([tab.id for tab in children])
    for event in address_changes:
        event(None, None, tabs, js=f"() => ({{ __type__: 'update', selected: address.tab({ids}) }})")
    for tab in children:
        tab.select(None, js=f"() => address.onTabOpened('{tab.id}', {ids})")
