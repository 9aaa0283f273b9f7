"""The Gradio app: its tabs, and how they hand over to each other."""

import os

import gradio as gr

from runner.web.form_tab import QUIET, ByComponent, FormTab
from runner.web.run_view import escape
from runner.web.runs_tab import RunsTab
from runner.web.state import State

CSS = """
.wrong, .wrong .info-text, .wrong .info-text * { color: var(--error-text-color) !important; }
.note { color: var(--body-text-color-subdued); font-size: var(--text-sm); margin: 2px 0 !important; }
#run .scroll { overflow-x: auto; }
#run table, #run tr, #run th, #run td { border: 0; font-variant-numeric: tabular-nums; }
#run th, #run td { padding: 4px 12px; border-bottom: 1px solid var(--border-color-primary); white-space: nowrap; }
#run details { margin: 8px 0; }
#run summary { cursor: pointer; font-weight: 600; }
#run pre { max-height: 24em; overflow: auto; font-size: var(--text-sm); }
#run progress { width: 100%; accent-color: var(--primary-500); }
#results iframe { width: 100%; height: 80vh; border: 0; }
"""
# Gradio's own fonts come from Google.
THEME = gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
THEME.set(body_text_color_subdued="*neutral_500", block_label_text_color="*neutral_700")


def build_app(state: State) -> gr.Blocks:
    title = state.settings.front.title or "runner"
    with gr.Blocks(title=title, analytics_enabled=False) as blocks:
        gr.HTML(
            f"<h1>{escape(title)}</h1><p>Which runtime should you ship a model on? Time it, and check its answers.</p>"
        )
        with gr.Tabs() as tabs:
            with gr.Tab("New run", id="form"):
                form = FormTab(state)
            with gr.Tab("Runs", id="runs", render_children=True):
                # Off a Space, Gradio would mock the sign-in and hand the browser this machine's token.
                runs = RunsTab(state, oauth=bool(gr.utils.get_space() and os.environ.get("OAUTH_CLIENT_ID")))
            with gr.Tab("Leaderboard", id="results"):
                frame = '<iframe src="report" title="Leaderboard" allow="clipboard-write"></iframe>'
                gr.HTML(f'{frame}<p><a href="report" target="_blank">Open it on its own</a></p>', elem_id="results")

        def submit(given: ByComponent) -> ByComponent:
            updates, name = form.submit(given)
            return updates | runs.show(name, choose=True) | {tabs: gr.Tabs(selected="runs")} if name else updates

        form.connect()
        runs.connect(blocks)
        form.button.click(submit, form.inputs, [*form.outputs, *runs.outputs, tabs], **QUIET)
    # No event uses Gradio's queue, which would otherwise poll up to a thousand times a second.
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 5
    # On a Space, the page would otherwise fetch a header from the Hub, and a font from Google.
    blocks.space_id = None
    return blocks
