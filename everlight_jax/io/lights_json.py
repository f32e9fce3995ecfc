"""`lights.json`: the lights and other settings of a result, in a form that people edit by hand."""

import dataclasses
import difflib
import json
import re
from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any, NamedTuple

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.ground import Placement
from everlight_jax.io.atomic import write_text
from everlight_jax.lights.edits import MAX_LIGHTS, Light, check_range, shortest
from everlight_jax.lights.gaussians import Lights

VERSION = 2  # Format 1 had no ambient_gain, lights_off or placement.
MAX_BYTES = 1 << 20
MAX_SEED = 2**32 - 1
CAMERA_RANGES = {
    "fov_deg": (0.1, 179),
    "pitch_deg": (-90, 90),
    "roll_deg": (-180, 180),
    "aspect": (1e-5, 1e5),
}
MAX_GAIN = 1e6
LIGHT_KEYS = ("azimuth_deg", "elevation_deg", "sigma", "color")
SETTINGS = ("version", "seed", "camera", "lights", "lights_off", "ambient_gain", "placement")
# What the commands write for the record, and no reader acts on.
RECORDS = ("camera_source", "weights_sha256", "guide", "harmonics", "photo_sha256", "options")
RECORDS += ("release", "panorama", "threshold", "irradiance_error", "as_fitted", "estimated")

# Hand editing leaves comments and trailing commas. Strings are matched so as to be stepped over.
_STRING = rb'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + rb"|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*+[\]}])")


class LightsFile(NamedTuple):
    lights: Lights  # In the file's order.
    camera: Camera | None
    seed: int | None
    extra: dict[str, Any]  # The file's other keys.
    ambient_gain: tuple[float, float, float] | None = None
    lights_off: Lights | None = None
    placement: Placement | None = None


def lights_document(
    lights: Lights,
    camera: Camera | None = None,
    seed: int | None = None,
    *,
    ambient_gain: Sequence[float] | None = None,
    lights_off: Lights | None = None,
    placement: Placement | None = None,
    **extra: Any,
) -> dict[str, Any]:
    """The content of the file, with the lights in the order given."""
    document: dict[str, Any] = {"version": VERSION}
    if seed is not None:
        document["seed"] = int(seed)
    if camera is not None:
        document["camera"] = {name: shortest(getattr(camera, name)) for name in CAMERA_RANGES}
    document |= extra
    if placement is not None:
        document["placement"] = dataclasses.asdict(placement)
    if ambient_gain is not None:
        document["ambient_gain"] = list(ambient_gain)
    document["lights"] = [dataclasses.asdict(light) for light in lights.listed()]
    if lights_off:
        document["lights_off"] = [dataclasses.asdict(light) for light in lights_off.listed()]
    return document


def write_lights(
    path: str | PathLike[str],
    lights: Lights,
    camera: Camera | None = None,
    seed: int | None = None,
    **others: Any,
) -> None:
    """Writes one light a line, brightest first, and no empty slots."""
    document = lights_document(lights, camera, seed, **others)
    ranked = sorted(zip(lights.strengths(), document["lights"], strict=True), key=lambda x: -x[0])
    document["lights"] = [entry for strength, entry in ranked if strength > 0]

    def member(key: str, value: Any) -> str:
        if key not in ("lights", "lights_off"):
            return f"  {json.dumps(key)}: {json.dumps(value)}"
        rows = ",".join(f"\n    {json.dumps(entry)}" for entry in value)
        return f'  "{key}": [{rows}\n  ]'

    write_text(path, "{\n" + ",\n".join(member(*item) for item in document.items()) + "\n}\n")


def checked_gain(gain: Any) -> tuple[float, float, float]:
    """Three factors, from three or from one."""
    values = gain.tolist() if hasattr(gain, "tolist") else gain
    values = values if isinstance(values, list | tuple) else [values] * 3
    if len(values) != 3:
        raise UsageError(f"ambient_gain has {len(values)} values; give red, green and blue")
    numbers = [_number("ambient_gain", value) for value in values]
    for number in numbers:
        check_range("ambient_gain", number, 0, MAX_GAIN)
    red, green, blue = map(shortest, numbers)
    return red, green, blue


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
    version = _number("version", document.get("version", 1))
    if version not in range(1, VERSION + 1):
        remedy = "upgrade EverLight-JAX" if version > VERSION else f"write {VERSION}"
        raise UsageError(f"format version {version:g} is not one that this release reads; {remedy}")
    extra = {key: value for key, value in document.items() if key not in SETTINGS}
    strange = {key: value for key, value in extra.items() if key not in RECORDS}
    if version == 1:  # It allowed any keys, so only those that look like settings are refused.
        known = (*SETTINGS, *CAMERA_RANGES, *LIGHT_KEYS, "strength")
        strange = {key: value for key, value in strange.items() if _nearest(key, known)}
    _refuse_unknown(strange, SETTINGS)
    camera, seed, gain, off, placement = (
        document.get(key) for key in ("camera", "seed", "ambient_gain", "lights_off", "placement")
    )
    return LightsFile(
        _lights("light", document["lights"]),
        None if camera is None else _camera(camera),
        None if seed is None else _seed(seed),
        extra,
        None if gain is None else checked_gain(gain),
        None if off is None else _lights("lights_off: light", off),
        None if placement is None else _placement(placement),
    )


def _refuse_unknown(entry: dict[str, Any], known: Collection[str], place: str = "") -> None:
    """A setting that would have no effect is an error. Notes are text, or start with _."""
    for key, value in entry.items():
        if key in known or key.startswith(("_", "$")):
            continue
        nearest = _nearest(key, known)
        if nearest or not isinstance(value, str) or re.fullmatch(r"[-+\d.,\s]+\S{0,3}", value):
            remedy = f'write "{nearest}"' if nearest else f"the keys here are {', '.join(known)}"
            raise UsageError(
                f"{place}{json.dumps(key):.40} is no setting; {remedy}, or start it with _ to "
                "keep it as a note"
            )


def _nearest(key: str, known: Collection[str]) -> str | None:
    stems = {name.removesuffix("_deg"): name for name in known} | {name: name for name in known}
    matches = difflib.get_close_matches(key.lower()[:40], stems, n=1, cutoff=0.8)
    return stems[matches[0]] if matches else None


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


def _lights(name: str, entries: Any) -> Lights:
    if not isinstance(entries, list):
        raise UsageError(f"{name}s are not a list; write [...]")
    if len(entries) > MAX_LIGHTS:
        raise UsageError(f"there are {len(entries)} lights; keep at most {MAX_LIGHTS}")
    return Lights.of(_light(f"{name} {index}", entry) for index, entry in enumerate(entries))


def _light(name: str, entry: Any) -> Light:
    try:
        if not isinstance(entry, dict):
            raise UsageError(
                "it is not an object; give azimuth_deg, elevation_deg, sigma and color"
            )
        _refuse_unknown(entry, LIGHT_KEYS)
        azimuth, elevation, sigma = (
            _number(field, entry.get(field)) for field in ("azimuth_deg", "elevation_deg", "sigma")
        )
        if not isinstance(color := entry.get("color"), list):
            found = "missing" if color is None else f"{json.dumps(color):.40}"
            raise UsageError(f"color is {found}; give the peak radiance as [red, green, blue]")
        return Light(azimuth, elevation, sigma, tuple(_number("color", value) for value in color))
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _camera(entry: Any) -> Camera:
    if not isinstance(entry, dict):
        raise UsageError("camera is not an object; give fov_deg, pitch_deg and roll_deg")
    _refuse_unknown(entry, CAMERA_RANGES, "camera: ")
    values = {}
    for field, limits in CAMERA_RANGES.items():
        value = entry.get(field, Camera._field_defaults.get(field))
        values[field] = _number(f"camera: {field}", value)
        check_range(f"camera: {field}", values[field], *limits)
    return Camera(**values)


def _placement(entry: Any) -> Placement:
    if not isinstance(entry, dict):
        raise UsageError("placement is not an object; give u and v")
    known = [field.name for field in dataclasses.fields(Placement)]
    _refuse_unknown(entry, known, "placement: ")
    return Placement.from_json(
        {key: _number(f"placement: {key}", entry[key]) for key in known if key in entry}
    )


def _seed(value: Any) -> int:
    seed = _number("seed", value)
    if not (seed.is_integer() and 0 <= seed <= MAX_SEED):
        raise UsageError(f"seed is {seed:g}; give a whole number from 0 to {MAX_SEED}")
    return int(seed)
