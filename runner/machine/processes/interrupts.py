"""Ctrl-C and SIGTERM both raise KeyboardInterrupt, once, and never in the middle of saving a result."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class _State:
    holds: int = 0
    pending: bool = False
    raised: bool = False


_state = _State()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _state.pending = _state.raised = False
    earlier = {number: signal.signal(number, _on_signal) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    _state.holds += 1
    try:
        yield
    finally:
        _state.holds -= 1
    _raise_if_due()


def _on_signal(number: int, frame: object) -> None:
    _state.pending = True
    _raise_if_due()


def _raise_if_due() -> None:
    if _state.pending and not _state.holds and not _state.raised:
        _state.raised = True
        raise KeyboardInterrupt
