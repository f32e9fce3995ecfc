"""Saving a result into its folder, and opening it again."""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.atomic import read_whole
from everlight_jax.io.hdr import HALF_MAX, read_hdr, write_hdr
from everlight_jax.io.lights_json import (
    LightsFile,
    lights_document,
    parse_lights,
    read_lights,
    write_lights,
)
from everlight_jax.results import storage
from everlight_jax.results.lighting import ranked
from everlight_jax.results.preview import draw_preview
from everlight_jax.results.state import State, read_state, write_state
from everlight_jax.runtime.options import Options
from everlight_jax.runtime.requests import asked_for

if TYPE_CHECKING:
    from everlight_jax.results.result import Result

# Bits of mantissa in the files. Seven are finer than one code of an 8-bit photo, and take a quarter
# of float32's space. Where a light outshines the rest, ten keep its flux to 0.05%.
TEXTURE_BITS, LIGHT_BITS = 7, 10


class Stored(NamedTuple):
    state: State
    options: Options
    edited: bool
    maps: dict[str, np.ndarray]
    drawn: LightsFile  # What the maps show,
    typed: LightsFile  # and what lights.json says now.


def write_result(result: Result, folder: Path, overwrite: bool) -> None:
    envmap, residual = result.envmap, result.residual
    if not np.isfinite(envmap.max()):
        raise EverLightError(f"{folder}: the map is not finite. Check the weights file.")
    state, lights = result.state, ranked(result.lights)
    settings = lights, result.camera, result.seed
    others = {"camera_source": result.camera_source, "weights_sha256": result.weights_hash}
    others |= {"guide": result.guide} if result.guide else {}
    others |= {name: getattr(result, name) for name in ("ambient_gain", "lights_off", "placement")}
    asked = None if result.edited else asked_for(result.options, result.own_guide)
    drawn, extra = lights_document(*settings, **others), {"sun": result.options.sun}
    record = storage.Record(
        state.identity(), state.weights_hash, asked, result.width, drawn, extra=extra
    )
    with storage.new_result(folder, record, overwrite, state.files_seen) as draft:
        preview = draw_preview(envmap, lights, result.photo)
        preview.save(draft / storage.PREVIEW, compress_level=1, compress_type=zlib.Z_RLE)
        if not result.maps.are_from_files:
            is_light = envmap > 2 * residual
            envmap = np.where(
                is_light, _rounded(envmap, LIGHT_BITS), _rounded(envmap, TEXTURE_BITS)
            )
            residual = _rounded(residual, TEXTURE_BITS)
        write_hdr(draft / storage.ENVMAP, _narrowed(envmap), codec="piz")
        write_hdr(draft / storage.RESIDUAL, _narrowed(residual), codec="piz")
        write_lights(draft / storage.LIGHTS, *settings, **others)
        write_state(draft, state)


def read_result(folder: Path) -> Stored:
    def read() -> Stored:
        record = storage.read_record(folder)
        hashes = storage.fingerprints(folder, record)
        state, typed = read_state(folder, record, hashes), read_lights(folder / storage.LIGHTS)
        names = {"envmap": storage.ENVMAP, "residual": storage.RESIDUAL}
        maps = {key: read_hdr(folder / name) for key, name in names.items()}
        try:
            drawn = parse_lights(json.dumps(record.drawn).encode())
            chosen: Any = {"seed": drawn.seed, "width": record.width}
            asked = dict(record.options or record.extra)
            asked.pop("guide", None)
            options = Options(**asked | chosen)
        except (UsageError, TypeError) as error:
            raise storage.damaged(folder / storage.RECORD) from error
        edited = record.options is None or hashes != record.files
        return Stored(state, options, edited, maps, drawn, typed)

    return read_whole(folder, read)


def _rounded(radiance: np.ndarray, bits: int) -> np.ndarray:
    step = np.uint32(1 << (23 - bits))
    return ((radiance.view(np.uint32) + step // 2) & ~(step - 1)).view(np.float32)


def _narrowed(radiance: np.ndarray) -> np.ndarray:
    """Half floats if they lose nothing that shows: they hold no bright sun, and no dim plate."""
    if radiance.max() > HALF_MAX:
        return radiance
    half = radiance.astype(np.float16)
    sample = radiance[::8, ::8]
    loses = np.abs(half[::8, ::8] - sample) > 1e-5 * np.maximum(sample, np.median(sample))
    return radiance if loses.any() else half
