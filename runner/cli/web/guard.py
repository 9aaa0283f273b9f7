"""ASGI middleware that lets through only the requests that the app needs."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from runner.cli.web import uploads
from runner.cli.web.settings import LOGIN, Settings
from runner.privacy import is_loopback

MAX_BODY_BYTES = 256 * 2**10
# Gradio also has routes that take uploads, serve files and fetch any URL.
_ROUTES = re.compile(
    r"/(|report|version|runs|upload|ship|config|theme\.css|favicon\.ico|manifest\.json|robots\.txt|log(in|out)(/huggingface|/callback)?"
    r"|(assets|static|svelte)(/[\w@][\w.@-]*)+|gradio_api/(info|app_id|run/predict|heartbeat/\w+))/?"
)


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "http" and (refusal := self._refusal(scope)):
            await refusal(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        settings = self._settings
        path = scope["path"].removeprefix(settings.root_path) or "/"
        if not _ROUTES.fullmatch(path):
            return PlainTextResponse("Not found.", 404)
        hosts = [headers.get("host", ""), *headers.getlist("x-forwarded-host")]
        # Another site can point its own name at this machine, and a proxy opens it to others.
        if not (settings.logins or settings.read_only or all(is_loopback(_host_name(host)) for host in hosts)):
            return PlainTextResponse(
                f"Under any name but localhost, this app needs a login. Start it with {LOGIN}=USER:PASSWORD.", 403
            )
        if scope["method"] in ("GET", "HEAD"):
            return None
        if (origin := headers.get("origin")) and origin.partition("://")[2] not in hosts:
            return PlainTextResponse("A request from another site is refused.", 403)
        length = headers.get("content-length", "")
        most = uploads.MAX_BYTES if path == "/upload" else MAX_BODY_BYTES
        if not length.isdecimal() or int(length) > most:
            return PlainTextResponse(f"A request must state its length, and may have {most // 2**10:,} KiB.", 413)
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
