"""A generation's text in pieces, as it is written."""

import queue
import threading
from collections.abc import Callable, Iterator

from runner.pipeline.generation import Output
from runner.pipeline.records import Answer

# A tokenizer may take back the space before what follows, as in "do n" and "don't".
_UNSURE_CHARACTERS = 4


def settled(text: str, *, may_take_back: bool) -> str:
    """The start of a text that later tokens cannot change."""
    text = text.rstrip("\ufffd")  # A character may take several tokens.
    return text[:-_UNSURE_CHARACTERS] if may_take_back else text


def stream(generate: Callable[[Callable[[Output], bool]], Answer], *, may_take_back: bool) -> Iterator[Answer]:
    """It generates in a thread of its own, so a caller that stops reading keeps no other waiting."""
    events: queue.SimpleQueue[str | Answer | Exception] = queue.SimpleQueue()
    is_wanted = True
    sent = ""

    def watch(output: Output) -> bool:
        events.put(settled(output.text, may_take_back=may_take_back))
        return is_wanted

    def work() -> None:
        try:
            events.put(generate(watch))
        except Exception as error:
            events.put(error)

    threading.Thread(target=work).start()
    try:
        while isinstance(event := events.get(), str):
            if len(event) > len(sent) and event.startswith(sent):
                yield {"text": event[len(sent) :]}
                sent = event
        if isinstance(event, Exception):
            raise event
        yield event | {"text": event["text"][len(sent) :]}
    finally:
        is_wanted = False
