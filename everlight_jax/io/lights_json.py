"""`lights.json`: the lights, camera and seed of a result, in a form that people edit by hand."""

import dataclasses
import json
import re
from os import PathLike
from typing import Any, NamedTuple

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.io.atomic import write_text
from everlight_jax.lights.edits import MAX_LIGHTS, Light, check_range, shortest
from everlight_jax.lights.gaussians import Lights

VERSION = 1
MAX_BYTES = 1 << 20
MAX_SEED = 2**32 - 1
CAMERA_RANGES = {
    "fov_deg": (0.1, 179),
    "pitch_deg": (-90, 90),
    "roll_deg": (-180, 180),
    "aspect": (1e-5, 1e5),
}

# Hand editing leaves comments and trailing commas. Strings are matched so as to be stepped over.
_STRING = rb'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + rb"|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*+[\]}])")


class LightsFile(NamedTuple):
    lights: Lights  # In the file's order.
    camera: Camera | None
    seed: int | None
    extra: dict[str, Any]  # The file's other keys.


def lights_document(
    lights: Lights, camera: Camera | None = None, seed: int | None = None, **extra: Any
) -> dict[str, Any]:
    """The content of the file, with the lights in the order given."""
    document: dict[str, Any] = {"version": VERSION}
    if seed is not None:
        document["seed"] = int(seed)
    if camera is not None:
        document["camera"] = {name: shortest(getattr(camera, name)) for name in CAMERA_RANGES}
    return document | extra | {"lights": [dataclasses.asdict(light) for light in lights.listed()]}


def write_lights(
    path: str | PathLike[str],
    lights: Lights,
    camera: Camera | None = None,
    seed: int | None = None,
    **extra: Any,
) -> None:
    """Writes one light a line, brightest first, and no empty slots."""
    document = lights_document(lights, camera, seed, **extra)
    ranked = sorted(
        zip(lights.strengths(), document.pop("lights"), strict=True), key=lambda pair: -pair[0]
    )
    rows = ",".join(f"\n    {json.dumps(entry)}" for strength, entry in ranked if strength > 0)
    head = "".join(
        f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in document.items()
    )
    write_text(path, f'{{\n{head}  "lights": [{rows}\n  ]\n}}\n')


def read_lights(path: str | PathLike[str]) -> LightsFile:
    try:
        with open(path, "rb") as file:
            return parse_lights(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise EverLightError(f"{path}: {error.strerror}; give a lights.json file") from None
    except UsageError as error:
        raise EverLightError(f"{path}: {error}") from None


def parse_lights(data: bytes) -> LightsFile:
    """Reads the content of a file. The `UsageError` for a wrong value names the light and field."""
    document = _load(data)
    if not isinstance(document, dict) or not isinstance(document.get("lights"), list):
        raise UsageError('there is no list of lights; write {"lights": [...]}')
    version = _number("version", document.pop("version", VERSION))
    if version != VERSION:
        remedy = "upgrade EverLight-JAX" if version > VERSION else f"write {VERSION}"
        raise UsageError(f"format version {version:g} is not one that this release reads; {remedy}")
    entries, camera, seed = (document.pop(key, None) for key in ("lights", "camera", "seed"))
    if len(entries) > MAX_LIGHTS:
        raise UsageError(f"there are {len(entries)} lights; keep at most {MAX_LIGHTS}")
    return LightsFile(
        Lights.of(_light(index, entry) for index, entry in enumerate(entries)),
        None if camera is None else _camera(camera),
        None if seed is None else _seed(seed),
        document,
    )


def _load(data: bytes) -> Any:
    if len(data) > MAX_BYTES:
        raise UsageError(f"it is larger than {MAX_BYTES >> 20} MiB; give a lights.json file")
    for pattern in (_COMMENT, _TRAILING_COMMA):
        # Line ends stay, so that a message gives the line as the user's editor shows it.
        data = pattern.sub(lambda match: match[1] or re.sub(rb"[^\n]", b" ", match[0]), data)
    try:
        return json.loads(data, object_pairs_hook=_without_repeats, parse_int=_integer)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"it is not JSON at {place} ({error.msg}); correct it there") from None
    except (UnicodeDecodeError, RecursionError):
        raise UsageError("it is not JSON text; save it as UTF-8") from None


def _integer(digits: str) -> float:
    """An integer too long for a float becomes infinite, and is then refused as out of range."""
    return int(digits) if len(digits) < 20 else float(digits)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise UsageError(f"{json.dumps(key)} is given two values in one place; keep one")
        members[key] = value
    return members


def _number(field: str, value: Any) -> float:
    if value is None:
        raise UsageError(f"{field} is missing; give a number")
    try:
        return float(str(value))
    except ValueError:
        raise UsageError(f"{field} is {json.dumps(value):.40}; give a number like 12.5") from None


def _light(index: int, entry: Any) -> Light:
    try:
        if not isinstance(entry, dict):
            raise UsageError(
                "it is not an object; give azimuth_deg, elevation_deg, sigma and color"
            )
        azimuth, elevation, sigma = (
            _number(field, entry.get(field)) for field in ("azimuth_deg", "elevation_deg", "sigma")
        )
        if not isinstance(color := entry.get("color"), list):
            found = "missing" if color is None else f"{json.dumps(color):.40}"
            raise UsageError(f"color is {found}; give the peak radiance as [red, green, blue]")
        return Light(azimuth, elevation, sigma, tuple(_number("color", value) for value in color))
    except UsageError as error:
        raise UsageError(f"light {index}: {error}") from None


def _camera(entry: Any) -> Camera:
    if not isinstance(entry, dict):
        raise UsageError("camera is not an object; give fov_deg, pitch_deg and roll_deg")
    values = {}
    for field, limits in CAMERA_RANGES.items():
        value = entry.get(field, Camera._field_defaults.get(field))
        values[field] = _number(f"camera: {field}", value)
        check_range(f"camera: {field}", values[field], *limits)
    return Camera(**values)


def _seed(value: Any) -> int:
    seed = _number("seed", value)
    if not (seed.is_integer() and 0 <= seed <= MAX_SEED):
        raise UsageError(f"seed is {seed:g}; give a whole number from 0 to {MAX_SEED}")
    return int(seed)
