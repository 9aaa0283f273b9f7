"""The server's routes, and its key."""

import functools
import hmac

import prometheus_client
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from runner.pipeline.exchange import Endpoint, Exchange, answered, as_event, as_json, checked, refusal
from runner.pipeline.openai_api import OpenAI
from runner.pipeline.pool import Pool
from runner.pipeline.settings import Settings
from runner.pipeline.wire import Result, Writing


def make_app(settings: Settings, model: str, pool: Pool, key: str | None) -> ASGIApp:
    openai = OpenAI(model)
    handlers = {"/predict": functools.partial(_predict, settings)} | openai.routes(settings)

    async def health(request: Request) -> Response:
        if not pool.can_answer:
            raise HTTPException(503, "The model is loading.")
        return as_json({"status": "ok"})

    async def models(request: Request) -> Response:
        return openai.models()

    async def metrics(request: Request) -> Response:
        return Response(prometheus_client.generate_latest(), media_type=prometheus_client.CONTENT_TYPE_LATEST)

    def not_found(request: Request, error: Exception) -> Response:
        return refusal(request, HTTPException(404, f"This model has no such route. POST to {' or '.join(handlers)}."))

    routes = [Route(path, Endpoint(handler, pool), methods=["POST"]) for path, handler in handlers.items()]
    routes += [Route("/health", health), Route("/v1/models", models), Route("/metrics", metrics)]
    app = Starlette(routes=routes, exception_handlers={404: not_found, HTTPException: refusal})
    return _with_key(app, key) if key else app


def _with_key(app: ASGIApp, key: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        has_key = scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), key.encode())
        if has_key or scope["path"] == "/health":
            await app(scope, receive, send)
        else:
            error = HTTPException(401, "Send the key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
            await refusal(Request(scope), error)(scope, receive, send)

    return guarded


async def _predict(settings: Settings, exchange: Exchange) -> Response:
    given, writing = exchange.json(), _writing(settings, exchange.request)
    if isinstance(given, list):
        if writing.stream:
            raise HTTPException(400, "A stream has one record. Send a request for each.")
        results = await exchange.results(given, writing)
        return as_json([_answer_or_error(number, result) for number, result in enumerate(results, 1)])
    if writing.stream:
        return await exchange.stream(given, writing, _piece)
    [result] = await exchange.results([given], writing)
    return as_json(answered(result).answer)


def _writing(settings: Settings, request: Request) -> Writing:
    if not request.scope["query_string"]:
        return Writing()
    if settings.generation is None:
        raise HTTPException(400, "A query is for a model that generates, and this one does not. Leave it out.")
    query = request.query_params
    writing = checked({**query, "stop": query.getlist("stop")}, Writing, from_text=True)
    if writing.temperature and settings.generation.whisper:
        raise HTTPException(400, "A transcript is not sampled. Leave temperature out.")
    return writing


def _answer_or_error(number: int, result: Result) -> object:
    return result.answer if result.status == 200 else {"error": f"Record {number}: {result.error}"}


def _piece(event: str | Result) -> bytes:
    return as_event({"text": event} if isinstance(event, str) else event.answer | {"new_tokens": event.new_tokens})
