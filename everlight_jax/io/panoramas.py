"""Equirectangular panoramas."""

import os
from typing import NamedTuple

import numpy as np

from everlight_jax.errors import EverLightError
from everlight_jax.io.colors import linearize, strips
from everlight_jax.io.decoding import decode, explained
from everlight_jax.io.hdr import MAX_PIXELS
from everlight_jax.io.panorama_folders import PANORAMA_SUFFIXES as PANORAMA_SUFFIXES
from everlight_jax.io.panorama_folders import PanoramaEntry as PanoramaEntry
from everlight_jax.io.panorama_folders import list_panoramas as list_panoramas
from everlight_jax.io.pixels import Pixels
from everlight_jax.io.projections import (
    Projection,
    declared_projection,
    gpano_number,
    is_dual_fisheye,
)
from everlight_jax.io.resampling import levelled, resize_sphere
from everlight_jax.io.sources import Source

# A tilt below this is within the error of a camera's sensor.
LEVEL_DEG = 0.1


class Panorama(NamedTuple):
    radiance: np.ndarray  # [H, 2H, 3] float32, linear Rec.709, at the file's own scale.
    valid: np.ndarray  # [H, 2H]; false where the tripod was blacked out.
    repaired: int  # The number of values that were negative, NaN or infinite.
    is_hdr: bool  # False for ordinary 8- and 16-bit files, whose lights are clipped.


def read_panorama(path: str | os.PathLike, height: int | None = None) -> Panorama:
    """Reads any supported format, level. `height` resizes by solid angle, which keeps the flux."""
    with explained(source := Source.of(path)):
        # Twice the final size leaves the decoder's shortcut for JPEG little to spoil.
        image = decode(source, MAX_PIXELS, enough=height and 4 * height)
        _require_sphere(source, image)
        radiance = _radiance(image)
        valid = _above_black_nadir(radiance, image.is_hdr)
        if height and height != len(radiance):
            radiance = resize_sphere(radiance, height)
            if valid.all():
                valid = np.ones((height, 2 * height), bool)
            else:
                shown = np.broadcast_to(valid[..., None], (*valid.shape, 3))
                valid = resize_sphere(shown, height, np.float32)[..., 0] > 0.999
        return Panorama(radiance, valid, image.repaired, image.is_hdr)


def _require_sphere(source: Source, image: Pixels) -> None:
    (rows, columns), projection = image.shape, declared_projection(image)
    # A reduced JPEG rounds each side up, and some stitchers add a column.
    is_two_to_one = abs(columns - 2 * rows) <= 1
    if is_two_to_one and is_dual_fisheye(image):
        projection = Projection.DUAL_FISHEYE
    if projection not in (None, Projection.EQUIRECTANGULAR):
        cause = f"is {projection.value}"
    elif not is_two_to_one:
        cause = f"its shape is {columns / rows:.3g}:1, and a panorama of 360°×180° is 2:1"
    else:
        return
    raise EverLightError(f"{source}: {cause}. Export it as a full equirectangular map.")


def _radiance(image: Pixels) -> np.ndarray:
    values, (rows, columns) = image.values, image.shape
    if columns != 2 * rows:
        values = values[:, np.arange(2 * rows) % columns]
    pitch, roll = (gpano_number(image, f"Pose{name}Degrees") for name in ("Pitch", "Roll"))
    if max(abs(pitch), abs(roll)) > LEVEL_DEG:
        return levelled(values, pitch, roll)
    return np.ascontiguousarray(linearize(values)[..., :3])


def _above_black_nadir(radiance: np.ndarray, is_hdr: bool) -> np.ndarray:
    """False in the black cap that hides the tripod, as in the Laval datasets; below the horizon."""
    height, width, _ = radiance.shape
    valid = np.ones((height, width), bool)
    # Lossy codecs leave the cap not quite zero. Relative, so that the file's scale does not matter.
    step = max(1, height // 64)
    black = 1e-4 * np.median(radiance[: height // 2 + 1 : step, ::step]) if is_hdr else 1e-3
    if np.mean(radiance[-1].max(axis=-1) <= black) > 0.9:
        count = height - height // 2
        upwards, hidden = valid[::-1][:count], np.ones(width, bool)
        for strip in strips(count, width):
            is_black = radiance[::-1][strip].max(axis=-1) <= black
            upwards[strip] = ~(hidden & np.logical_and.accumulate(is_black, axis=0))
            hidden = ~upwards[strip][-1]
    return valid
