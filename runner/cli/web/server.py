"""The HTTP server: the report page, the app, and the login for both."""

import contextlib
import hmac
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import fastapi
import uvicorn
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response, StreamingResponse

from runner.cli.web.download import shipped_files, zipped
from runner.cli.web.guard import Guard
from runner.cli.web.library import Library
from runner.cli.web.runs_panel import RunsPanel
from runner.cli.web.settings import Settings
from runner.cli.web.state import State
from runner.errors import StorageError, UsageError
from runner.files import locked

_UNCACHED = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def serve_forever(settings: Settings) -> None:
    with contextlib.ExitStack() as stack:
        if not settings.read_only and not stack.enter_context(locked(settings.paths[0] / ".serve.lock", wait=False)):
            raise UsageError(f"Another app runs its jobs in {settings.paths[0]}. Use that one, or add --read-only.")
        listener = stack.enter_context(_listen(settings))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        app = _leaderboard(settings) if settings.read_only else _whole_app(settings, lambda: server.should_exit)
        # No access log: the address of a sign-in's callback holds a secret.
        config = uvicorn.Config(
            Guard(app, settings), log_level="warning", access_log=False, lifespan="on", timeout_graceful_shutdown=2
        )
        server: uvicorn.Server = uvicorn.Server(config)
        print(f"Serving on http://{host}:{listener.getsockname()[1]}/ until Ctrl-C.", flush=True)
        server.run([listener])


def _listen(settings: Settings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {settings.host}:{settings.port} ({error}). Choose another --port."
        ) from error


def _bare_app(start: Sequence[Callable[[], None]], stop: Sequence[Callable[[], None]]) -> fastapi.FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: fastapi.FastAPI) -> AsyncIterator[None]:
        for step in start:
            step()
        yield
        for step in stop:
            step()

    return fastapi.FastAPI(lifespan=lifespan, openapi_url=None)


def _leaderboard(settings: Settings) -> fastapi.FastAPI:
    """Without Gradio, so that nothing in it can start a run."""
    if settings.logins:
        raise UsageError("--read-only is public, and has no login. Unset RUNNER_LOGIN, or put a proxy before it.")
    library = Library(settings, is_timing=lambda: False)
    app = _bare_app(start=[library.start], stop=[library.close])
    app.get("/")(lambda: HTMLResponse(library.page(), headers=_UNCACHED))
    app.get("/version")(lambda: PlainTextResponse(library.version(), headers=_UNCACHED))
    return app


def _whole_app(settings: Settings, is_stopping: Callable[[], bool]) -> fastapi.FastAPI:
    import gradio as gr

    from runner.cli.web.app import CSS, HEAD, THEME, build_app

    state = State(settings, is_stopping)
    app = _bare_app(
        start=[state.queue.start, state.library.start],
        stop=[state.queue.close, state.library.close, state.uploads.close],
    )
    blocks, panel = build_app(state), RunsPanel(state)

    def check_login(user: str, password: str) -> bool:
        return user in settings.logins and hmac.compare_digest(settings.logins[user].encode(), password.encode())

    def signed_in(request: fastapi.Request) -> None:
        # Gradio's app is mounted last, and keeps the tokens of those who have logged in.
        gradio: Any = getattr(app.routes[-1], "app", None)
        cookies = (request.cookies.get(f"access-token-{kind}{gradio.cookie_id}") for kind in ("", "unsecure-"))
        if settings.logins and not any(gradio.tokens.get(cookie) for cookie in cookies):
            raise fastapi.HTTPException(401, "Log in first.")

    @app.get("/report", dependencies=[fastapi.Depends(signed_in)])
    def report(run: str | None = None) -> HTMLResponse:
        if run is not None and run not in state.runs():
            raise fastapi.HTTPException(404, "There is no such run.")
        page = state.library.page() if run is None else state.library.page_of(state.runs()[run])
        return HTMLResponse(page, headers=_UNCACHED)

    @app.get("/version", dependencies=[fastapi.Depends(signed_in)])
    def version() -> PlainTextResponse:
        return PlainTextResponse(state.library.version(), headers=_UNCACHED)

    @app.get("/runs", dependencies=[fastapi.Depends(signed_in)])
    async def runs(run: str = "", seen: str = "") -> Response:
        news = await panel.news(run, seen)
        return JSONResponse(vars(news), headers=_UNCACHED) if news else Response(None, 204, _UNCACHED)

    @app.post("/upload", dependencies=[fastapi.Depends(signed_in)])
    async def upload(name: str, request: fastapi.Request) -> PlainTextResponse:
        try:
            return PlainTextResponse(state.uploads.add(name, await request.body()), headers=_UNCACHED)
        except (UsageError, StorageError) as error:
            return PlainTextResponse(str(error), 422, _UNCACHED)

    @app.get("/ship", dependencies=[fastapi.Depends(signed_in)])
    def ship(run: str) -> StreamingResponse:
        if not (folder := state.runs().get(run)) or not shipped_files(folder):
            raise fastapi.HTTPException(404, "This run has shipped nothing.")
        headers = _UNCACHED | {"Content-Disposition": 'attachment; filename="ship.zip"'}
        return StreamingResponse(zipped(folder), media_type="application/zip", headers=headers)

    looks = {"theme": THEME, "css": CSS, "head": HEAD, "footer_links": [], "root_path": settings.root_path or None}
    off = dict.fromkeys(("run_history", "show_error", "ssr_mode", "enable_monitoring", "pwa", "mcp_server"), False)
    return gr.mount_gradio_app(app, blocks, "/", auth=check_login if settings.logins else None, **looks, **off)
