"""Messages are written for the command line. This makes them safe as HTML, and true for somebody who has a form."""

import functools
import html
import re

from runner.cli.web.forms.catalogue import operator_keys
from runner.cli.web.forms.decide import LIMITS
from runner.results.redaction import without_processes, without_tokens

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-])")
_NUMBER = re.compile(r"[0-9.]*[0-9]")
_IN_THE_FORM = {
    "with inputs=FILE": "in the form",
    "Resume the sweep": "Press Resume",
    **{f"add {limit.flag}": f"fill in “{limit.label}”" for limit in LIMITS.values()},
    **{limit.flag: f"“{limit.label}”" for limit in LIMITS.values()},
}
# The form takes these in percent.
_SHARES = re.compile(r"(?<!recommend )--min-agreement [0-9.]*[0-9]")


def escape(value: object) -> str:
    """Gradio's HTML component has templates, whose signs are kept out too."""
    return html.escape(without_tokens(str(value))).translate({ord(sign): f"&#{ord(sign)};" for sign in "${}`\\"})


def for_the_form(message: str) -> str:
    """Names a flag by its field, and drops the advice that only the command line could follow."""
    message = _SHARES.sub(lambda found: _in_percent(found[0]), message)
    for on_the_command_line, in_the_form in _IN_THE_FORM.items():
        message = message.replace(on_the_command_line, in_the_form)
    cause, *advice = _SENTENCE_END.split(without_processes(message))
    if found := _not_in_the_form().search(cause):
        return f"{cause} Only whoever runs this app can change {found[0]}."
    sentences = [cause]
    for sentence in advice:
        if "output_dir" in sentence:
            sentences.append("Press Resume to go on.")
        elif not _not_in_the_form().search(sentence):
            sentences.append(sentence)
    return " ".join(sentences)


def _in_percent(text: str) -> str:
    return _NUMBER.sub(lambda share: f"{100 * float(share[0]):g}", text)


@functools.cache
def _not_in_the_form() -> re.Pattern[str]:
    """A key that is also a plain word counts only before an equals sign."""
    keys = (re.escape(key) + (r"\b" if re.search(r"[._]", key) else "(?==)") for key in operator_keys())
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(keys)}|--[a-z][a-z-]+)")
