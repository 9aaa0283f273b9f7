"""Reads a JSON Lines file of any length, or a pipe that is still being written."""

import json
import queue
import threading
from collections.abc import Iterator
from typing import BinaryIO

from runner.pipeline.records import InputError, Record

MAX_LINE_BYTES = 64 * 2**20
# A program may wait for one answer before it sends the next line, so a batch waits no longer than this for more.
_WAIT_S = 0.02

# With its number.
Line = tuple[int, Record | InputError]


def read_bursts(file: BinaryIO) -> Iterator[Iterator[Line]]:
    """A file is one burst. In a pipe, a burst ends whenever no further line has come."""
    if file.seekable():
        yield _lines(file)
        return
    arrived: queue.Queue[Line | None] = queue.Queue(maxsize=64)
    has_ended = False

    def listen() -> None:
        try:
            for line in _lines(file):
                arrived.put(line)
        finally:
            arrived.put(None)

    def burst() -> Iterator[Line]:
        nonlocal has_ended
        line = arrived.get()
        while line:
            yield line
            try:
                line = arrived.get(timeout=_WAIT_S)
            except queue.Empty:
                return
        has_ended = True

    threading.Thread(target=listen, daemon=True).start()
    while not has_ended:
        yield burst()


def parse(text: str) -> Record | InputError:
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_fields)
    except InputError as error:
        return error
    except (ValueError, RecursionError) as error:
        if "\r" in text.strip():
            return InputError("it is not JSON, and has a bare CR in it. End each line with LF or CRLF.")
        return InputError(
            f"it is not JSON ({getattr(error, 'msg', 'it cannot be read')}). Give one whole object on each line."
        )


def _lines(file: BinaryIO) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_LINE_BYTES)
            yield number, InputError(f"it is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB. Split it.")
            continue
        try:
            text = line.decode("utf-8-sig")
        except UnicodeDecodeError:
            yield number, InputError("it is not UTF-8. Save the file as UTF-8.")
            continue
        if text.strip():
            yield number, parse(text)


def _without_repeated_fields(fields: list[tuple[str, object]]) -> Record:
    names = [name for name, _ in fields]
    if len(set(names)) < len(names):
        raise InputError("it has a field twice. Keep one.")
    return dict(fields)
