"""What the page can ask. A question about a photo carries the page's state, and changes nothing."""

import dataclasses
import io
import json
import tempfile
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from everlight_jax import export
from everlight_jax.editor import archives, lighting, uploads
from everlight_jax.editor.session import Session
from everlight_jax.editor.state import State, listed
from everlight_jax.editor.workspace import THUMBNAIL
from everlight_jax.errors import UsageError
from everlight_jax.geometry import ground
from everlight_jax.geometry.clearing import clear_placement
from everlight_jax.io import lights_json
from everlight_jax.lights import edits
from everlight_jax.lights.colors import KELVIN_RANGE, hue
from everlight_jax.lights.gaussians import Lights

BINARY = "application/octet-stream"


def _start(request: Request) -> Response:
    temperatures = range(KELVIN_RANGE[0], KELVIN_RANGE[1] + 1, 50)
    settings = {
        "max_lights": edits.MAX_LIGHTS,
        "max_radiance": edits.MAX_RADIANCE / 2,
        "gain_range": [0, lights_json.MAX_GAIN],
        "sigma_range": edits.SIGMA_RANGE,
        "new_sigma": edits.DEFAULT_SIGMA,
        "new_strength": edits.DEFAULT_STRENGTH,
        "camera_ranges": lights_json.CAMERA_RANGES,
        "max_seed": lights_json.MAX_SEED,
        "height_range": ground.HEIGHT_RANGE,
        "size_range": ground.SIZE_RANGE,
        "ball_spacing": ground.BALL_SPACING,
        "horizon_margin": ground.HORIZON_MARGIN,
        "floating_depth": ground.FLOATING_DEPTH,
        "albedos": [ball.albedo for ball in ground.BALLS],
        "rec709_only": [*export.REC709_ONLY, "result"],
        "max_upload": uploads.MAX_UPLOAD,
        "too_large": uploads.TOO_LARGE.format(uploads.MAX_UPLOAD >> 20),
        "black_bodies": [{"kelvin": k, "color": hue(kelvin=k).tolist()} for k in temperatures],
    }
    return _json({"settings": settings, "first": _session(request).first})


def _recent(request: Request) -> Response:
    workspace = _session(request).workspace
    return _json({"folder": str(workspace.root), "works": workspace.recent()})


async def _upload(request: Request) -> Response:
    async with uploads.uploaded(request) as (path, name):
        key = await run_in_threadpool(_session(request).open, path, name)
        return _json({"id": key, "is_result": path.is_dir()})


async def _guide(request: Request) -> Response:
    async with uploads.uploaded(request) as (path, name):
        guide = await run_in_threadpool(_session(request).add_guide, _key(request), path)
        return _json({"id": guide, "name": name})


async def _lights(request: Request) -> Response:
    try:
        file = lights_json.parse_lights(await uploads.body(request, lights_json.MAX_BYTES))
        return _json(listed(file.lights))
    except UsageError as error:
        raise UsageError(f"{request.query_params.get('name', 'lights.json')}: {error}") from None


def _describe(request: Request) -> Response:
    return _json(_session(request).describe(_key(request)))


async def _save(request: Request) -> Response:
    work = await uploads.json_body(request, revision=int, state=dict, past=list, future=list)
    notice = await run_in_threadpool(_session(request).save, _key(request), *work)
    if notice is None:
        return PlainTextResponse("This work has been edited elsewhere since.", 409)
    return _json({"notice": notice})


def _remove(request: Request) -> Response:
    _session(request).remove(_key(request))
    return Response(status_code=204)


def _thumbnail(request: Request) -> Response:
    path = _session(request).workspace.folder(_key(request)) / THUMBNAIL
    return Response(path.read_bytes(), media_type="image/jpeg")


def _image(request: Request) -> Response:
    image = _session(request).photo(_key(request)).to_image()
    image.save(file := io.BytesIO(), "png", compress_level=0)
    return Response(file.getvalue(), media_type="image/png")


def _estimate(session: Session, key: str, state: State) -> Response:
    return _json(listed(session.aimed(key, state).estimated_lights))


def _texture(session: Session, key: str, state: State) -> Response:
    content, ambient = lighting.packed_texture(result := session.result(key, state))
    facts = {"heights": lighting.TEXTURE_HEIGHTS, "ambient": ambient, "sun": result.sun}
    facts["guides"] = session.guides(key, state)
    return Response(content, headers={"X-Texture": json.dumps(facts)}, media_type=BINARY)


def _surroundings(session: Session, key: str, state: State) -> Response:
    picture = lighting.small_picture(session.result(key, state, is_aside=True))
    return Response(picture, media_type="image/jpeg")


def _sun(session: Session, key: str, state: State) -> Response:
    """The estimated sun, and its number among the lights that are on, and those that are off."""
    alone = session.aimed(key, state).with_lights(Lights.of()).with_sun(True)
    on, off = (alone.with_lights(lights).sun for lights in (state.lights, state.lights_off))
    return _json({"lights": listed(alone.lights), "on": on, "off": off})


def _placement(session: Session, key: str, state: State) -> Response:
    return _json(dataclasses.asdict(clear_placement(state.camera, session.photo(key).rgba)))


def _shadow(_: Session, __: str, state: State, points: list) -> Response:
    foot, tip, shadow = _points(points, 3)
    return _json(ground.aim_by_shadow(state.camera, foot, tip, shadow))


def _height(_: Session, __: str, state: State, points: list, metres: Any, up: bool) -> Response:
    start, end = _points(points, 2)
    return _json(ground.height_from_length(state.camera, start, end, metres, up))


def _grey(session: Session, key: str, state: State, points: list) -> Response:
    return _json(lighting.white_balance(session.result(key, state), *_points(points, 1)))


def _download(
    session: Session, key: str, state: State, to: str, width: int, lamps: bool, colorspace: str
) -> Response:
    result = session.result(key, state, width)
    # It is removed once the file has been sent, or else when it is collected.
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name, "files")
    if to == "result":
        result.save(folder)
    else:
        options = export.Options(lamps=lamps, colorspace=colorspace)
        export.export(result, to, folder, options, plate=session.workspace.original(key))
    file = archives.pack(folder)
    headers = {"X-Name-Ending": f"-{to}.zip" if file.suffix == ".zip" else file.suffix}
    return FileResponse(file, 200, headers, BINARY, BackgroundTask(scratch.cleanup))


def _question(name: str, answer: Callable[..., Response], **kinds: type) -> Route:
    """`answer` is given the state, and then the body's other members in the order of `kinds`."""

    async def endpoint(request: Request) -> Response:
        state, *rest = await uploads.json_body(request, state=dict, **kinds)
        session, key = _session(request), _key(request)
        return await run_in_threadpool(lambda: answer(session, key, State.from_json(state), *rest))

    return Route(f"/works/{{key}}/{name}", endpoint, methods=["POST"])


def _points(points: list, count: int) -> list[tuple[float, float]]:
    try:
        if len(points) == count:
            return [(float(u), float(v)) for u, v in points]
    except (TypeError, ValueError):
        pass
    raise UsageError(f"this takes {count} points of the photo; reload the page")


def _json(content: Any) -> Response:
    # As ASCII, since a file's name need not be Unicode.
    return Response(json.dumps(content), media_type="application/json")


def _session(request: Request) -> Session:
    return request.app.state.session


def _key(request: Request) -> str:
    return request.path_params["key"]


ROUTES = [
    Route("/start", _start),
    Route("/lights", _lights, methods=["POST"]),
    Route("/works", _recent),
    Route("/works", _upload, methods=["POST"]),
    Route("/works/{key}", _describe),
    Route("/works/{key}", _save, methods=["POST"]),
    Route("/works/{key}", _remove, methods=["DELETE"]),
    Route("/works/{key}/guide", _guide, methods=["POST"]),
    Route("/works/{key}/thumbnail", _thumbnail),
    Route("/works/{key}/image", _image),
    _question("estimate", _estimate),
    _question("texture", _texture),
    _question("surroundings", _surroundings),
    _question("sun", _sun),
    _question("placement", _placement),
    _question("shadow", _shadow, points=list),
    _question("height", _height, points=list, metres=Real, upright=bool),
    _question("grey", _grey, points=list),
    _question("download", _download, to=str, width=int, lamps=bool, colorspace=str),
]
