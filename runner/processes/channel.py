"""Messages between the parent and a worker: one JSON object a line."""

import json
import socket
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._buffer = bytearray()

    def send(self, message: Message) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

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

    def receive(self) -> Message | None:
        while not self.has_message():
            if not self.fill():
                return None
        line, _, self._buffer = self._buffer.partition(b"\n")
        return json.loads(line)
