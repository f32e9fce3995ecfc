"""The editor's HTTP interface. An error is one line of plain text, which the page shows."""

import io
import json
import os
import re
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from everlight_jax.editor.guard import same_origin_only
from everlight_jax.editor.workspace import TEXTURE_HEIGHTS, Workspace
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io import lights_json
from everlight_jax.lights import edits
from everlight_jax.lights.colors import KELVIN_RANGE, hue
from everlight_jax.runtime.options import DEFAULT_WIDTH

HOST, DEFAULT_PORT = "127.0.0.1", 8765
MAX_UPLOAD = 512 << 20
TOO_LARGE = "is larger than {} MiB, which is the limit for an upload."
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


def make_server(workspace: Workspace) -> uvicorn.Server:
    config = uvicorn.Config(make_app(workspace), log_level="warning", lifespan="off", ws="none")
    return uvicorn.Server(config)


def make_app(workspace: Workspace) -> ASGIApp:
    routes = [
        Route("/api/start", _start),
        Route("/api/lights", _lights, methods=["POST"]),
        Route("/api/photos", _upload, methods=["POST"]),
        Route("/api/photos/{key}/image", _image),
        Route("/api/photos/{key}/estimate", _estimate, methods=["POST"]),
        Route("/api/photos/{key}/texture", _texture, methods=["POST"]),
        Route("/api/photos/{key}/download", _download, methods=["POST"]),
        *_page_routes(),
    ]
    refused: Any = dict.fromkeys((EverLightError, UsageError, OSError, ClientDisconnect), _refuse)
    app = Starlette(routes=routes, exception_handlers=refused)
    app.state.workspace = workspace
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
    return PlainTextResponse(str(error), 400)


def _start(request: Request) -> Response:
    workspace = _workspace(request)
    temperatures = range(KELVIN_RANGE[0], KELVIN_RANGE[1] + 1, 50)
    settings = {
        "max_lights": edits.MAX_LIGHTS,
        "max_radiance": edits.MAX_RADIANCE / 2,
        "sigma_range": edits.SIGMA_RANGE,
        "new_sigma": edits.DEFAULT_SIGMA,
        "new_strength": edits.DEFAULT_STRENGTH,
        "camera_ranges": lights_json.CAMERA_RANGES,
        "max_seed": lights_json.MAX_SEED,
        "max_upload": MAX_UPLOAD,
        "too_large": TOO_LARGE.format(MAX_UPLOAD >> 20),
        "black_bodies": [{"kelvin": k, "color": hue(kelvin=k).tolist()} for k in temperatures],
    }
    return JSONResponse(
        {"settings": settings, "first": workspace.first, "open": [*workspace.photos]}
    )


async def _upload(request: Request) -> Response:
    name = request.query_params.get("name", "photo")
    # The suffix alone is kept, since it tells a raw file from the TIFF that it resembles.
    suffix = re.search(r"\.[A-Za-z0-9]{1,8}\Z", name)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "upload" + (suffix[0] if suffix else ""))
        with path.open("wb") as file:
            async for chunk in _chunks(request, MAX_UPLOAD):
                file.write(chunk)
        try:
            return JSONResponse(await run_in_threadpool(_workspace(request).open, path, name))
        except EverLightError as error:
            raise EverLightError(str(error).replace(str(path), name)) from None


async def _lights(request: Request) -> Response:
    try:
        return JSONResponse(lights_json.lights_document((await _state(request)).lights))
    except UsageError as error:
        raise UsageError(f"{request.query_params.get('name', 'lights.json')}: {error}") from None


def _image(request: Request) -> Response:
    photo = _workspace(request).find(request.path_params["key"]).original.photo
    photo.to_image().save(file := io.BytesIO(), "png", compress_level=0)
    return Response(file.getvalue(), media_type="image/png")


async def _estimate(request: Request) -> Response:
    return JSONResponse(await _ask(request, Workspace.estimate))


async def _texture(request: Request) -> Response:
    headers = {"X-Heights": json.dumps(TEXTURE_HEIGHTS)}
    return _binary(await _ask(request, Workspace.texture), headers)


async def _download(request: Request) -> Response:
    query = request.query_params
    width = query.get("width", str(DEFAULT_WIDTH))
    if not re.fullmatch("[0-9]{1,9}", width):
        raise UsageError("width is not a whole number; give one like 2048")
    with tempfile.TemporaryDirectory() as scratch:
        choices = query.get("to", "exr"), int(width), "lamps" in query, Path(scratch)
        path, ending = await _ask(request, Workspace.download, *choices)
        return _binary(path.read_bytes(), {"X-Name-Ending": ending})


def _binary(content: bytes, headers: dict[str, str]) -> Response:
    return Response(content, headers=headers, media_type="application/octet-stream")


def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


async def _ask(request: Request, method: Any, *arguments: Any) -> Any:
    """Calls a method of the workspace for the photo in the path and the state in the body."""
    key, state = request.path_params["key"], await _state(request)
    return await run_in_threadpool(method, _workspace(request), key, state, *arguments)


async def _state(request: Request) -> lights_json.LightsFile:
    chunks = [chunk async for chunk in _chunks(request, lights_json.MAX_BYTES)]
    return lights_json.parse_lights(b"".join(chunks))


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body, refused as soon as it is declared or found to be over the limit."""
    refusal, size = HTTPException(413, f"The file {TOO_LARGE.format(limit >> 20)}"), 0
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise refusal
        yield chunk
