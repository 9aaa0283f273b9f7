"""Messages are written for the command line. This makes them safe as HTML, and true for somebody who has a form."""

import functools
import html
import re

from runner.cli.web.decision_request import LIMITS
from runner.cli.web.fields import operator_keys
from runner.results.redaction import without_processes, without_tokens

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-])")
_NUMBER = re.compile(r"[0-9.]*[0-9]")
_IN_THE_FORM = {
    "--min-agreement 0.99 sets one": f"“{LIMITS['min_agreement'].label}” sets one",
    "with inputs=FILE": "in the form",
    "Resume the sweep": "Press Resume",
    **{f"add {limit.flag}": f"fill in “{limit.label}”" for limit in LIMITS.values()},
    **{limit.flag: f"“{limit.label}”" for limit in LIMITS.values()},
}
# The form takes these in percent.
_SHARES = re.compile(r"--min-agreement (from [0-9.]+ to )?[0-9.]*[0-9](?![0-9.]* sets)")


def escape(value: object) -> str:
    """Gradio's HTML component has templates, whose signs are kept out too."""
    return html.escape(without_tokens(str(value))).translate({ord(sign): f"&#{ord(sign)};" for sign in "${}`\\"})


def for_the_form(message: str) -> str:
    """Names a flag by its field, and drops the advice that only the command line could follow."""
    message = _SHARES.sub(lambda found: _NUMBER.sub(lambda share: f"{100 * float(share[0]):g}", found[0]), message)
    for words, own in _IN_THE_FORM.items():
        message = message.replace(words, own)
    first, *rest = _SENTENCE_END.split(without_processes(message))
    advice = ["Press Resume to go on." if "output_dir" in own else own for own in rest]
    note = [f"Only whoever runs this app can change {found[0]}."] if (found := _not_in_the_form().search(first)) else []
    return " ".join([first, *(note or (own for own in advice if not _not_in_the_form().search(own)))])


@functools.cache
def _not_in_the_form() -> re.Pattern[str]:
    """A key that is also a plain word counts only before an equals sign."""
    keys = (re.escape(key) + (r"\b" if re.search(r"[._]", key) else "(?==)") for key in operator_keys())
    return re.compile(rf"(?<![\w.-])(?:{'|'.join(keys)}|--[a-z][a-z-]+)")
