"""The editor's server: its socket, its page, and how errors reach the page as one line of text."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from everlight_jax.editor.guard import same_origin_only
from everlight_jax.editor.routes import ROUTES
from everlight_jax.editor.session import Session
from everlight_jax.errors import EverLightError, UsageError

HOST, DEFAULT_PORT = "127.0.0.1", 8765
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".glsl": "text/plain",
    ".svg": "image/svg+xml",
}


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        cause = os.strerror(error.errno or 0)
        raise EverLightError(f"port {port}: {cause}. Give --port another number.") from None


def make_server(session: Session) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(make_app(session), log_level="warning", ws="none"))


def make_app(session: Session) -> ASGIApp:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(session.close)

    routes = [Mount("/api", routes=ROUTES), *_page_routes()]
    refused: Any = dict.fromkeys((EverLightError, UsageError, OSError, ClientDisconnect), _refuse)
    app = Starlette(routes=routes, exception_handlers=refused, lifespan=lifespan)
    app.state.session = session
    return same_origin_only(app)


def _page_routes() -> Iterator[Route]:
    """One route for each of the page's files, so that no request ever names a path on disk."""
    for file in (resources.files("everlight_jax.editor") / "static").iterdir():
        if media_type := MEDIA_TYPES.get(Path(file.name).suffix):
            content = file.read_bytes()
            yield Route(
                "/" + file.name.removesuffix("index.html"),
                lambda _, content=content, kind=media_type: Response(content, media_type=kind),
            )


def _refuse(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error).encode(errors="replace"), 400)
