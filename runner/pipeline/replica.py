"""A process of serve.py that holds one copy of the model, and answers the server's calls."""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from runner.pipeline.command import load_alone
from runner.pipeline.generation import Output, Sampling
from runner.pipeline.predictor import Predictor
from runner.pipeline.readers import Reader
from runner.pipeline.records import Answer, InputError, Item, ModelError, Record
from runner.pipeline.streaming import settled
from runner.pipeline.wire import LENGTH, Call, Cancel, Done, Loaded, Piece, Result, Writing, frame


def main(descriptor: int, threads: int | None) -> None:
    # A service manager signals every process. A replica goes on until the server has closed their connection.
    signal.signal(signal.SIGTERM, lambda number, stack: None)
    with socket.socket(fileno=descriptor) as connection, contextlib.suppress(ConnectionError):
        connection.set_inheritable(False)
        try:
            predictor = load_alone(threads)
        except ModelError as error:
            connection.sendall(frame(Loaded(error=str(error))))
            return
        with predictor:
            _Replica(predictor, connection).work()
    os._exit(0)  # Python would wait for a generation that nobody can receive any more.


class _CountedRecord(dict[str, Any]):
    tokens = 0


class _CountingReader:
    """OpenAI's answers tell how many tokens were read. This spares a second run of the tokenizer."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self.fields, self.tokenizer = reader, reader.fields, reader.tokenizer

    def read(self, record: Record) -> Item:
        item = self._reader.read(record)
        if isinstance(record, _CountedRecord):
            record.tokens = sum(window.length or 0 for window in item.layout.windows)
        return item


class _Replica:
    def __init__(self, predictor: Predictor, connection: socket.socket) -> None:
        self._predictor, self._pipeline, self._connection = predictor, predictor.pipeline, connection
        self._pipeline.reader = _CountingReader(self._pipeline.reader)
        self._sending = threading.Lock()
        # The numbers of the generations whose callers still wait.
        self._wanted: set[int] = set()

    def work(self) -> None:
        generates, text = self._predictor.generates, self._predictor.settings.reader.text
        if text and text.chats in ("messages", "all"):
            with contextlib.suppress(InputError):  # The first chat takes seconds, to load its template.
                self._pipeline.reader.read({"messages": [{"role": "user", "content": "Hello"}]})
        slots = getattr(self._predictor.runtime, "callers", 1) if generates else 1
        writers = ThreadPoolExecutor(slots)
        self._send(Loaded(slots))
        for message in self._messages():
            if isinstance(message, Cancel):
                self._wanted.discard(message.number)
            elif generates:
                self._wanted.add(message.number)
                writers.submit(self._generate, message)
            else:
                self._send(Done(message.number, self._answers(message.records)))

    def _messages(self) -> Iterator[Call | Cancel]:
        decoder = msgspec.msgpack.Decoder(Call | Cancel)
        with self._connection.makefile("rb") as stream:
            while length := stream.read(LENGTH.size):
                yield decoder.decode(stream.read(*LENGTH.unpack(length)))

    def _send(self, message: msgspec.Struct) -> None:
        with self._sending:
            self._connection.sendall(frame(message))

    def _answers(self, encoded: list[bytes]) -> list[Result]:
        try:
            records = list(map(_decoded, encoded))
            answers = list(self._predictor.answers(records))
        except Exception as error:
            if len(encoded) == 1:
                return [_failure(error)]
            return [result for record in encoded for result in self._answers([record])]
        return [
            _failure(answer) if isinstance(answer, InputError) else Result(answer, prompt_tokens=record.tokens)
            for record, answer in zip(records, answers, strict=True)
        ]

    def _generate(self, call: Call) -> None:
        try:
            result = self._written(call)
        except Exception as error:
            result = _failure(error)
        self._wanted.discard(call.number)
        self._send(Done(call.number, [result]))

    def _written(self, call: Call) -> Result:
        record, writing = _decoded(call.records[0]), call.writing
        text = _Text(writing, self._predictor.may_take_back, lambda piece: self._send(Piece(call.number, piece)))
        sampling = None
        if writing.temperature:
            sampling = Sampling(writing.temperature, writing.top_k, writing.top_p, writing.seed)
        answer = self._pipeline.generate(
            record, writing.max_new_tokens, sampling, lambda output: text.watch(output) and call.number in self._wanted
        )
        return Result(text.rest_of(answer), prompt_tokens=record.tokens, new_tokens=text.tokens)


class _Text:
    """Follows a generation. It ends the text before a stop string, and streams what can no longer change."""

    def __init__(self, writing: Writing, may_take_back: bool, send: Callable[[str], None]) -> None:
        self._writing, self._may_take_back, self._send = writing, may_take_back, send
        self._sent = ""
        self.tokens = 0

    def watch(self, output: Output) -> bool:
        self.tokens = len(output.tokens)
        if not (self._writing.stream or self._writing.stop):
            return True
        text = output.text
        if self._before_a_stop(text) != text:
            return False
        sure = settled(text, may_take_back=self._may_take_back)
        if self._writing.stop:  # Its end may be the start of one.
            sure = sure[: max(len(sure) + 1 - max(map(len, self._writing.stop)), 0)]
        if self._writing.stream and len(sure) > len(self._sent) and sure.startswith(self._sent):
            self._send(sure[len(self._sent) :])
            self._sent = sure
        return True

    def rest_of(self, answer: Answer) -> Answer:
        return answer | {"text": self._before_a_stop(answer["text"])[len(self._sent) :]}

    def _before_a_stop(self, text: str) -> str:
        return text[: min((text.index(stop) for stop in self._writing.stop if stop in text), default=len(text))]


def _decoded(encoded: bytes) -> _CountedRecord:
    if not isinstance(record := msgspec.msgpack.decode(encoded), dict):
        raise InputError('it is not a JSON object. Write it as one, such as {"text": "…"}.')
    return _CountedRecord(record)


def _failure(error: Exception) -> Result:
    if isinstance(error, InputError):
        return Result(status=400, error=str(error))
    # Its message may quote the record, so only the caller gets that.
    print(f"A record has failed with {type(error).__name__}.", file=sys.stderr, flush=True)
    return Result(status=500, error=f"the model has failed ({' '.join(str(error).split())[:300]}).")
