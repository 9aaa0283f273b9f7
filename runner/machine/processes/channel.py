"""Messages between the parent and a worker: one dataclass a line, as JSON."""

import json
import socket
from typing import TypeVar

from runner.codec import decode, encode

T = TypeVar("T")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._buffer = bytearray()

    def send(self, message: object) -> None:
        self.socket.sendall(encode(message).encode() + b"\n")

    def has_message(self) -> bool:
        return b"\n" in self._buffer

    def fill(self) -> bool:
        """Blocks until there is something to read; False at the end of the stream."""
        try:
            chunk = self.socket.recv(2**20)
        except ConnectionError:
            return False
        self._buffer += chunk
        return bool(chunk)

    def receive(self, kind: type[T]) -> T | None:
        while not self.has_message():
            if not self.fill():
                return None
        line, _, self._buffer = self._buffer.partition(b"\n")
        return decode(kind, json.loads(line))
