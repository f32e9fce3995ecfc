"""Equirectangular panoramas."""

import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.resize import resize_map
from everlight_jax.io.decoding import decode
from everlight_jax.io.hdr import MAX_PIXELS
from everlight_jax.io.panorama_folders import PANORAMA_SUFFIXES as PANORAMA_SUFFIXES
from everlight_jax.io.panorama_folders import PanoramaEntry as PanoramaEntry
from everlight_jax.io.panorama_folders import list_panoramas as list_panoramas

_resize = jax.jit(resize_map, static_argnums=1)


class Panorama(NamedTuple):
    radiance: np.ndarray  # [H, 2H, 3] float32, linear Rec.709, at the file's own scale.
    valid: np.ndarray  # [H, 2H]; false where the tripod was blacked out.
    repaired: int  # The number of values that were negative, NaN or infinite.
    is_hdr: bool  # False for 8- and 16-bit files, whose lights are clipped.


def read_panorama(path: str | os.PathLike, height: int | None = None) -> Panorama:
    """Reads any supported format; `height` resizes by solid angle, which keeps the flux."""
    path = Path(path)
    # Twice the final size leaves the decoder's shortcut for JPEG little to spoil.
    image = decode(path, MAX_PIXELS, enough=height and 4 * height)
    rows, columns = image.shape
    # A reduced JPEG rounds each side up, and some stitchers add a column.
    if abs(columns - 2 * rows) > 1:
        raise EverLightError(
            f"{path}: its shape is {columns / rows:.3g}:1, and a panorama of 360°×180° is 2:1. "
            "Export it as a full equirectangular map."
        )
    radiance = np.ascontiguousarray(image.linear()[..., :3])
    if columns != 2 * rows:
        radiance = radiance[:, np.arange(2 * rows) % columns]
    valid = ~_black_nadir(radiance, image.is_hdr)
    if height and height != rows:
        radiance = np.array(_resize(radiance, height))
        if valid.all():
            valid = np.ones((height, 2 * height), bool)
        else:
            valid = np.asarray(_resize(valid[..., None].astype(np.float32), height))[..., 0] > 0.999
    return Panorama(radiance, valid, image.repaired, image.is_hdr)


def _black_nadir(radiance: np.ndarray, is_hdr: bool) -> np.ndarray:
    """The black cap that hides the tripod, as in the Laval datasets, in the lower half only."""
    height = len(radiance)
    mask = np.zeros(radiance.shape[:2], bool)
    # Lossy codecs leave the cap not quite zero. Relative, so that the file's scale does not matter.
    step = max(1, height // 64)
    black = 1e-4 * np.median(radiance[: height // 2 + 1 : step, ::step]) if is_hdr else 1e-3
    if np.mean(radiance[-1].max(axis=-1) <= black) > 0.9:
        upwards = radiance[: height // 2 - 1 : -1].max(axis=-1) <= black
        mask[::-1][: len(upwards)] = np.logical_and.accumulate(upwards, axis=0)
    return mask
