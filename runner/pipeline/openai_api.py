"""The routes of OpenAI's API. A field that the model cannot honour is refused by its name."""

import struct
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

import python_multipart
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response

from runner.pipeline.exchange import Exchange, answered, as_event, as_json, checked
from runner.pipeline.service import CHATS, COMPLETIONS, EMBEDDINGS, TRANSCRIPTIONS, openai_routes
from runner.pipeline.settings import Settings
from runner.pipeline.wire import Result, Writing

T = TypeVar("T")

# Clients send these values although they ask for nothing.
_NEUTRAL = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty"), 0),
    **dict.fromkeys(("n", "best_of"), 1),
    **dict.fromkeys(("echo", "store", "logprobs", "ignore_eos"), False),
    "logit_bias": {},
    "tools": [],
    "annotations": [],
    "response_format": {"type": "text"},
}
_ASSISTANT = {"role": "assistant"}


class _Request(Struct, forbid_unknown_fields=True, kw_only=True):
    # There is one model, whatever a request calls it.
    model: str = ""
    user: str = ""


class _Embedding(_Request):
    input: str | list[str]
    encoding_format: Literal["float", "base64"] = "float"


class _Transcription(_Request):
    file: bytes
    response_format: Literal["json", "text"] = "json"
    temperature: float = 0.0


class _StreamOptions(Struct):
    include_usage: bool = False


class _Generation(_Request, kw_only=True):
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float = 0.0
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | list[str] = []
    stream: bool = False
    stream_options: _StreamOptions | None = None

    def writing(self) -> Writing:
        given = {name: getattr(self, name) for name in ("temperature", "top_k", "top_p", "seed", "stream")}
        given["max_new_tokens"] = self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens
        given["stop"] = [self.stop] if isinstance(self.stop, str) else self.stop
        return checked(given, Writing)


class _Completion(_Generation):
    prompt: str | list[str]


class _TextPart(Struct, tag="text"):
    text: str


class _ImageUrl(Struct):
    url: str


class _ImagePart(Struct, tag="image_url"):
    image_url: _ImageUrl


class _Message(Struct, forbid_unknown_fields=True):
    role: str
    content: str | list[_TextPart | _ImagePart]


class _Chat(_Generation):
    messages: list[Any]


class OpenAI:
    def __init__(self, model: str) -> None:
        self._model, self._started = model, int(time.time())

    def routes(self, settings: Settings) -> dict[str, Callable[[Exchange], Awaitable[Response]]]:
        every = {
            EMBEDDINGS: self._embed,
            TRANSCRIPTIONS: self._transcribe,
            COMPLETIONS: self._complete,
            CHATS: self._chat,
        }
        return {route: every[route] for route in openai_routes(settings)}

    def models(self) -> Response:
        model = {"id": self._model, "object": "model", "created": self._started, "owned_by": "local"}
        return as_json({"object": "list", "data": [model]})

    async def _embed(self, exchange: Exchange) -> Response:
        asked = _parsed(exchange.json(), _Embedding)
        results = await _answers(exchange, [{"text": text} for text in _as_list(asked.input)], Writing())
        data = [{"object": "embedding", "index": index, **result.answer} for index, result in enumerate(results)]
        if asked.encoding_format == "base64":
            for item in data:  # In JSON, bytes are base64.
                item["embedding"] = struct.pack(f"<{len(item['embedding'])}f", *item["embedding"])
        return as_json({"object": "list", "model": self._model, "data": data, "usage": _usage(results)})

    async def _transcribe(self, exchange: Exchange) -> Response:
        asked = checked(_form(exchange), _Transcription, from_text=True)
        if asked.temperature:
            raise HTTPException(400, "A transcript is not sampled. Leave temperature out.")
        [result] = await _answers(exchange, [{"audio": asked.file}], Writing())
        return as_json(result.answer) if asked.response_format == "json" else PlainTextResponse(result.answer["text"])

    async def _complete(self, exchange: Exchange) -> Response:
        asked = _parsed(exchange.json(), _Completion)
        records = [{"prompt": prompt} for prompt in _as_list(asked.prompt)]
        return await self._generate(exchange, asked, records, "text_completion", lambda text: {"text": text})

    async def _chat(self, exchange: Exchange) -> Response:
        asked = _parsed(exchange.json(), _Chat)
        record = _chat_record([_parsed(message, _Message) for message in asked.messages])
        if not asked.stream:
            return await self._generate(
                exchange, asked, [record], "chat.completion", lambda text: {"message": _ASSISTANT | {"content": text}}
            )
        # Clients join the deltas field by field, so only the first has the role.
        roles = iter([_ASSISTANT])
        return await self._generate(
            exchange,
            asked,
            [record],
            "chat.completion.chunk",
            lambda text: {"delta": next(roles, {}) | {"content": text}},
        )

    async def _generate(
        self, exchange: Exchange, asked: _Generation, records: list[Any], kind: str, holding: Callable[[str], Any]
    ) -> Response:
        """`holding` gives the fields of a choice that hold its text."""
        head = {"id": uuid.uuid4().hex, "object": kind, "created": int(time.time()), "model": self._model}

        def choice(answer: dict[str, Any], index: int = 0) -> dict[str, Any]:
            others = {name: value for name, value in answer.items() if name != "text"}
            return {"index": index, **holding(answer["text"]), "logprobs": None, "finish_reason": None, **others}

        def wording(event: str | Result) -> bytes:
            if isinstance(event, str):
                return as_event(head | {"choices": [choice({"text": event})]})
            lines = as_event(head | {"choices": [choice(event.answer)]})
            if asked.stream_options and asked.stream_options.include_usage:
                lines += as_event(head | {"choices": [], "usage": _usage([event])})
            return lines + b"data: [DONE]\n\n"

        if not asked.stream:
            results = await _answers(exchange, records, asked.writing())
            choices = [choice(result.answer, index) for index, result in enumerate(results)]
            return as_json(head | {"choices": choices, "usage": _usage(results)})
        if len(records) != 1:
            raise HTTPException(400, "A stream has one prompt. Send a request for each.")
        return await exchange.stream(records[0], asked.writing(), wording)


def _parsed(given: object, kind: type[T]) -> T:
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if value not in (None, _NEUTRAL.get(name))}
    return checked(given, kind)


async def _answers(exchange: Exchange, records: list[Any], writing: Writing) -> list[Result]:
    results = await exchange.results(records, writing)
    return [answered(result, f"Input {number}") for number, result in enumerate(results, 1)]


def _chat_record(messages: list[_Message]) -> dict[str, Any]:
    chat, images = [], []
    for message in messages:
        parts = [_TextPart(message.content)] if isinstance(message.content, str) else message.content
        text = "\n".join(part.text for part in parts if isinstance(part, _TextPart))
        chat.append({"role": "system" if message.role == "developer" else message.role, "content": text})
        images += [part.image_url.url for part in parts if isinstance(part, _ImagePart)]
    if len(images) > 1:
        raise HTTPException(400, "A chat holds at most one image.")
    return {"messages": chat, "image": images[0]} if images else {"messages": chat}


def _form(exchange: Exchange) -> dict[str, str | bytes]:
    """All in memory, so that no upload reaches the disk."""
    fields: dict[str, str | bytes] = {}

    def on_field(found: Any) -> None:
        fields[found.field_name.decode()] = (found.value or b"").decode()

    def on_file(found: Any) -> None:
        fields[found.field_name.decode()] = found.file_object.getvalue()

    try:
        headers = {"Content-Type": exchange.request.headers.get("content-type", "").encode()}
        parser = python_multipart.create_form_parser(
            headers, on_field, on_file, {"MAX_MEMORY_FILE_SIZE": len(exchange.body)}
        )
        parser.write(bytes(exchange.body))
        parser.finalize()
    except ValueError:
        raise HTTPException(400, "The body is not a form. Send multipart/form-data, with a field `file`.") from None
    return fields


def _as_list(given: str | list[str]) -> list[str]:
    return [given] if isinstance(given, str) else given


def _usage(results: list[Result]) -> dict[str, int]:
    prompt, new = sum(result.prompt_tokens for result in results), sum(result.new_tokens for result in results)
    return {"prompt_tokens": prompt, "completion_tokens": new, "total_tokens": prompt + new}
