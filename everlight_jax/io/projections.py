"""Telling a perspective photo from the kinds of panorama, by its tags or else by its pixels."""

import enum
import math

import numpy as np
from PIL import ExifTags

from everlight_jax.io.colors import linearize
from everlight_jax.io.pixels import Pixels

APPLE_PANORAMA = 6  # A value of EXIF's CustomRendered.
# No camera's frame is longer than 2.8:1.
SWEEP_ELONGATION = 3.2
MIN_ROWS = 64


class Projection(enum.Enum):
    """The values complete the sentence "It is ..."."""

    EQUIRECTANGULAR = "a 360° panorama"
    PARTIAL = "a partial panorama"
    SWEEP = "a swept, cylindrical panorama"
    DUAL_FISHEYE = "an unstitched pair of fisheye circles"
    CUBE = "a cube map"
    OTHER = "a panorama in a projection other than equirectangular"


def declared_projection(pixels: Pixels) -> Projection | None:
    """Tags that no longer fit the picture's shape are those of what it was cut from."""
    (rows, columns), kind = pixels.shape, pixels.gpano.get("ProjectionType", "").lower()
    if kind == "equirectangular":
        width, height, full_width, full_height = (
            gpano_number(pixels, f"{area}{side}Pixels")
            for area in ("CroppedAreaImage", "FullPano")
            for side in ("Width", "Height")
        )
        if width and height and _is_about(columns / rows, width / height):
            is_partial = width < 0.98 * full_width or height < 0.98 * full_height
            return Projection.PARTIAL if is_partial else Projection.EQUIRECTANGULAR
        if _is_about(columns / rows, 2):
            return Projection.EQUIRECTANGULAR
        return Projection.PARTIAL if columns > 2 * rows else None
    if kind and kind not in ("rectilinear", "perspective"):
        known = {"cylindrical": Projection.SWEEP, "cube map": Projection.CUBE}
        return known.get(kind, Projection.OTHER)
    tags, camera = ExifTags.Base, pixels.exif.camera
    # Other makes mark no sweep. But it has a lens's tags, and a shape that no single frame has.
    has_lens = tags.FocalLength in camera or tags.FocalLengthIn35mmFilm in camera
    is_long = max(rows, columns) > SWEEP_ELONGATION * min(rows, columns)
    is_sweep = has_lens and is_long and not pixels.exif.is_cropped(rows, columns)
    is_marked = camera.get(tags.CustomRendered) == APPLE_PANORAMA
    return Projection.SWEEP if is_marked or is_sweep else None


def apparent_projection(pixels: Pixels) -> Projection | None:
    """Messengers and editors strip the tags, and HDR maps never had any."""
    rows, columns = pixels.shape
    if rows < MIN_ROWS or columns < 1.96 * rows:
        return None
    if _is_about(columns / rows, 2):
        if is_dual_fisheye(pixels):
            return Projection.DUAL_FISHEYE
        is_sphere = _has_poles(pixels.values) and _wraps(pixels.values)
        return Projection.EQUIRECTANGULAR if is_sphere else None
    return Projection.SWEEP if columns > 2.4 * rows and _wraps(pixels.values) else None


def is_dual_fisheye(pixels: Pixels) -> bool:
    """Two discs side by side, on a plain ground that they stand out from all round."""
    rows, columns = pixels.shape
    if rows < MIN_ROWS:
        return False
    angle = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]

    def rings(radii: np.ndarray) -> np.ndarray:
        x, y = radii * np.cos(angle), radii * np.sin(angle)
        x, y = (axis[np.maximum(abs(x), abs(y)) < 0.99] for axis in (x, y))
        across = (np.stack([x + 1, x + 3]) * columns / 4).astype(int)
        return _lightness(pixels.values[((y + 1) * rows / 2).astype(int), across])

    corners, rims = rings(np.linspace(1.05, 1.35, 8)), rings(np.linspace(0.8, 0.9, 3))
    ground = np.median(corners)
    noise = max(np.quantile(abs(corners - ground), 0.9), 0.01 * np.median(rims))
    return bool(np.mean(abs(rims - ground) > 4 * noise) > 0.8)


def gpano_number(pixels: Pixels, name: str) -> float:
    """Zero if it is missing or no number."""
    try:
        number = float(pixels.gpano.get(name, 0))
    except ValueError:
        return 0
    return number if math.isfinite(number) else 0


def _has_poles(values: np.ndarray) -> bool:
    """Whether the first and last rows each show one point."""
    rows = len(values)
    lines = _lightness(values[[0, -1, *range(rows // 4, 3 * rows // 4, rows // 16)]])
    spread = np.abs(lines - np.median(lines, axis=1, keepdims=True)).mean(axis=1)
    return spread[:2].min() < 0.25 * spread[2:].mean() and spread[:2].max() < spread[2:].max()


def _wraps(values: np.ndarray) -> bool:
    """Whether the left edge carries on from the right, beyond being plain or symmetric."""
    reach = values.shape[1] // 16
    first, second, last, left, right = _lightness(values[:, [0, 1, -1, reach, -1 - reach]]).T
    seam = np.abs(first - last).mean()
    is_continuous = seam <= 3.5 * np.abs(first - second).mean()
    return is_continuous and seam < 0.75 * np.abs(left - right).mean() and _agree(first, last)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two columns have their detail in the same places."""
    step = max(1, len(first) // 64)
    first, second = (line[step:] - line[:-step] for line in (first, second))
    return bool(first @ second > 0.45 * np.sqrt((first @ first) * (second @ second)))


def _lightness(values: np.ndarray) -> np.ndarray:
    """Roughly as it is seen, at any scale of radiance."""
    return np.cbrt(linearize(values)[..., :3].mean(axis=-1, dtype=float))


def _is_about(ratio: float, expected: float) -> bool:
    return abs(ratio / expected - 1) < 0.02
