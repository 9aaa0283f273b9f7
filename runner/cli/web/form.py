"""What the app's two forms share: fields that show their mistakes, and that the browser remembers."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr

from runner.cli.web.wording import escape
from runner.codec import JsonObject

# How Gradio passes the values of components to a handler, and takes their updates back.
ByComponent = dict[gr.blocks.Block, object]

# No event takes Gradio's queue, whose open streams would keep the server awake.
QUIET = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


class Form:
    def __init__(self, name: str, start: JsonObject) -> None:
        """`start` holds the values of a new form."""
        self._name, self._start = name, start
        self.widgets: dict[str, gr.components.Component] = {}
        self._help: dict[str, str] = {}
        # The names of the fields that show a mistake now.
        self._marked = gr.Textbox("[]", visible=False)
        # Gradio wants a secret. A fixed one lets the values outlast the server, and they are the visitor's own.
        self._remembered = gr.BrowserState({}, storage_key=f"runner-{name}", secret="runner", render=False)

    @property
    def parts(self) -> list[gr.components.Component]:
        return [*self.widgets.values(), self._marked, self._remembered]

    def add(self, name: str, kind: Any, label: str, about: str, **properties: Any) -> Any:
        self._help[name] = _plain(about)
        usual = {"value": self._start.get(name, ""), "elem_id": f"{self._name}-" + re.sub(r"\W", "-", name)}
        self.widgets[name] = kind(
            label=label, info=self._help[name], interactive=True, min_width=170, **usual | properties
        )
        return self.widgets[name]

    def values(self, given: ByComponent) -> JsonObject:
        return {name: given[widget] for name, widget in self.widgets.items()}

    def restore_with(self, blocks: gr.Blocks, load: Callable[[JsonObject], ByComponent], outputs: list[Any]) -> Any:
        """Fills the form as the page opens. Call it outside the tabs, since Gradio draws a closed tab only later."""

        def restore(stored: object) -> Any:
            return load(stored) if isinstance(stored, dict) and stored else gr.skip()

        return blocks.load(restore, self._remembered.render(), outputs, **QUIET)

    def filled(self, values: Mapping[str, Any]) -> ByComponent:
        """With stored values, which may name a choice that is gone."""
        updates: ByComponent = {}
        for name, widget in self.widgets.items():
            value, choices = values.get(name, ""), [own for _, own in getattr(widget, "choices", ())]
            if isinstance(widget, gr.CheckboxGroup):
                updates[widget] = [own for own in choices if isinstance(value, list) and own in value]
            else:
                updates[widget] = (
                    str(value) if not choices else value if value in choices else self._start.get(name, "")
                )
        return updates

    def marks(self, given: ByComponent, mistakes: Mapping[str, str]) -> ByComponent:
        kept = {name: value for name, value in self.values(given).items() if value}
        updates: ByComponent = {self._marked: json.dumps(list(mistakes)), self._remembered: kept}
        for name in self._help:
            if name in mistakes:
                updates[self.widgets[name]] = gr.update(info=_plain(mistakes[name]), elem_classes=["wrong"])
            elif json.dumps(name) in str(given[self._marked]):
                updates[self.widgets[name]] = gr.update(info=self._help[name], elem_classes=[])
        return updates


def mistakes_html(mistakes: Mapping[str, str]) -> str:
    return "".join(f'<p class="mistake" role="alert">{escape(text)}</p>' for text in mistakes.values())


def _plain(text: str) -> str:
    """Gradio escapes the HTML in a field's help, but reads links and emphasis."""
    return text.replace("](", "] (").replace("*", "\u2217")
