"""The answers as HTML, for the top of the page and of a run in the app. They show before any script has run."""

import html
from collections.abc import Callable, Sequence

from runner.results.redaction import without_processes
from runner.views import text
from runner.views.answers import Answer

_OPEN = 2


def answers_html(found: Sequence[Answer], escape: Callable[[str], str] = html.escape) -> str:
    blocks = [_block(answer, escape) for answer in found]
    if len(blocks) <= _OPEN + 1:
        return "".join(blocks)
    more = f"<summary>{text.counted(len(blocks) - _OPEN, 'more answer')}, for other models and workloads</summary>"
    return f"{''.join(blocks[:_OPEN])}<details>{more}{''.join(blocks[_OPEN:])}</details>"


def _block(answer: Answer, escape: Callable[[str], str]) -> str:
    lines = [("subject", answer.subject), ("sentence", answer.sentence), ("rivals", answer.rivals)]
    lines += [("doubt", without_processes(words)) for words in (*answer.doubts, *answer.warnings)]
    paragraphs = "".join(f'<p class="{kind}">{escape(words)}</p>' for kind, words in lines if words)
    return f'<div class="answer{"" if answer.choice else " none"}">{paragraphs}</div>'
