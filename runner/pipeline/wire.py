"""What the server and a replica send each other. Each message is MessagePack, after its length."""

import struct
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from runner.pipeline.records import Answer

LENGTH = struct.Struct("!Q")


class Writing(Struct, forbid_unknown_fields=True):
    """How to generate. It samples only at a temperature above 0."""

    max_new_tokens: Annotated[int, Meta(ge=1, le=131_072)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=100)] = 0.0
    top_k: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    stop: Annotated[list[Annotated[str, Meta(min_length=1, max_length=1000)]], Meta(max_length=16)] = []
    stream: bool = False


class Call(Struct, tag=True):
    number: int
    # Each is encoded by itself, so that one which cannot be read leaves the others whole.
    records: list[bytes]
    writing: Writing


class Cancel(Struct, tag=True):
    number: int


class Loaded(Struct, tag=True):
    """A replica's first message."""

    # The calls that it takes at once.
    slots: int = 0
    error: str | None = None


class Piece(Struct, tag=True):
    """Of a text that is streamed. The result has the rest."""

    number: int
    text: str


class Result(Struct):
    answer: Answer = {}
    # As in HTTP. With any other than 200, `error` says why there is no answer.
    status: int = 200
    error: str = ""
    prompt_tokens: int = 0
    new_tokens: int = 0


class Done(Struct, tag=True):
    number: int
    results: list[Result]


def frame(message: Struct) -> bytes:
    content = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(content)) + content
