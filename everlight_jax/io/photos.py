"""Photos from files, arrays and Pillow: upright, in one colour space, with their field of view."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io import decoding, formats, hdr
from everlight_jax.io.borders import without_borders
from everlight_jax.io.colors import as_color, linearize, quantize
from everlight_jax.io.pixels import Pixels, repair
from everlight_jax.io.projections import Projection, apparent_projection, declared_projection
from everlight_jax.io.resampling import area_resize
from everlight_jax.io.sources import Source, is_encoded

PHOTO_SUFFIXES = formats.IMAGE_SUFFIXES
MAX_PIXELS = 300_000_000
MAX_SIDE = 2048
# A linear plate in cd/m² fits, sun and all, and its squares stay within float32.
MAX_RADIANCE, MAX_MEAN_RADIANCE = 1e10, 1e6
# JPEG decodes at ½, ¼ or ⅛ almost for free, which is worth a copy somewhat under MAX_SIDE.
ENOUGH_SIDE = 1600
COPY_NAMES = ("photo_copy.jpg", "photo_copy.png", "photo_copy.exr")


@dataclasses.dataclass(frozen=True, eq=False)
class Photo:
    """An upright photo of at most 2048 pixels a side. `np.asarray(photo)` is its `rgba`."""

    values: np.ndarray  # As in `Pixels`: sRGB integers, or linear floats.
    aspect: float  # The width over the height, before any shrinking rounded them.
    fov_deg: float | None = None  # Across the width, if the file's EXIF gives a sound one.
    sun_elevation_deg: float | None = None  # By its time and place; negative at night.

    @classmethod
    def from_linear(cls, array: Any) -> "Photo":
        """From linear Rec.709 values of any size, such as a render. Alpha is premultiplied."""
        values = _as_image(array).astype(np.float32)
        repair(values)
        return _photo(Pixels(as_color(values)), "the array")

    @property
    def is_linear(self) -> bool:
        """Whether it is a plate or an HDR photo, whose highlights are not clipped at one."""
        return self.values.dtype.kind == "f"

    @functools.cached_property
    def rgba(self) -> np.ndarray:
        """`[H, W, 4]` float32: linear Rec.709, premultiplied."""
        rgba = np.ones(self.shape, np.float32)
        rgba[..., : self.values.shape[2]] = linearize(self.values)
        return rgba

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.values.shape[0], self.values.shape[1], 4

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.rgba, dtype, copy=copy)

    def resized(self, rows: int, columns: int) -> np.ndarray:
        """`rgba` averaged by area onto a grid that spans the frame."""
        return np.ascontiguousarray(area_resize(self.values, rows, columns))

    def to_image(self) -> Image.Image:
        """Eight-bit sRGB, with no metadata."""
        eight_bit = self.values.dtype == np.uint8
        return Image.fromarray(self.values if eight_bit else quantize(linearize(self.values)))

    def write_copy(self, folder: Path) -> Path:
        """Writes the pixels and nothing else under one of `COPY_NAMES`."""
        jpeg, png, exr = (folder / name for name in COPY_NAMES)
        if self.is_linear:
            hdr.write_hdr(exr, self.values)
            return exr
        # For a large photo, PNG would take longer than the networks do.
        if self.values.shape[2] == 3 and self.values.size > 2_500_000:
            self.to_image().save(jpeg, quality=95, subsampling=0)
            return jpeg
        self.to_image().save(png, compress_level=1)
        return png


def read_photo(source: Any) -> Photo:
    """Reads a path, a file's bytes, an open binary file, a Pillow image, or an sRGB array of
    uint8, uint16 or floats from 0 to 1."""
    if isinstance(source, Photo):
        return source
    if is_encoded(source):
        source = Source.of(source)
        return _photo(decoding.decode(source, MAX_PIXELS, ENOUGH_SIDE), source.name)
    if isinstance(source, Image.Image) and source.mode != "F":
        return _photo(decoding.from_pillow(source), "the image")
    return _photo(Pixels(as_color(_srgb_integers(_as_image(source)))), "the array")


def read_copy(path: Path) -> Photo:
    """What `Photo.write_copy` wrote, exactly as it is."""
    values = decoding.decode(path, MAX_PIXELS).values
    return Photo(values, values.shape[1] / values.shape[0])


def read_full_size(path: Path, aspect: float | None = None) -> Photo:
    """The picture with every pixel. Borders stay only if the frame with them has this `aspect`."""
    pixels = decoding.decode(path, MAX_PIXELS)
    frames = without_borders(pixels.values), pixels.values
    values = min(frames, key=lambda frame: abs(_aspect(frame, pixels) - aspect) if aspect else 0)
    return Photo(_square_pixels(values, pixels), _aspect(values, pixels))


def check_photo(path: Path) -> None:
    """Refuses at once a file that is missing, too large or no photo, by its header alone."""
    decoding.check_header(path, MAX_PIXELS)


def _photo(pixels: Pixels, name: str) -> Photo:
    values, exif = pixels.values, pixels.exif
    if values.shape[2] == 4 and not values[..., 3].any():
        raise EverLightError(f"{name}: every pixel is transparent. Save it without alpha.")
    _require_perspective(pixels, name)
    if pixels.is_hdr:
        values = np.minimum(values, MAX_RADIANCE)
        if (mean := values[..., :3].mean(dtype=float)) > MAX_MEAN_RADIANCE:
            raise EverLightError(
                f"{name}: its mean value is {mean:.2g}, and the limit is {MAX_MEAN_RADIANCE:.0e}. "
                "Scale it so that white is about 1."
            )
    values = without_borders(values)
    fov_deg = exif.fov_deg(*values.shape[:2])
    small = _square_pixels(values, pixels, MAX_SIDE)
    return Photo(small, _aspect(values, pixels), fov_deg, exif.sun_elevation_deg)


def _require_perspective(pixels: Pixels, name: str) -> None:
    if projection := declared_projection(pixels) or apparent_projection(pixels):
        remedy = {
            Projection.EQUIRECTANGULAR: "Get its lights with 'everlight fit'",
            Projection.DUAL_FISHEYE: "Stitch it, and get its lights with 'everlight fit'",
        }.get(projection, "Give a single frame of the scene")
        raise EverLightError(f"{name}: is {projection.value}, not a perspective photo. {remedy}.")


def _aspect(values: np.ndarray, pixels: Pixels) -> float:
    return values.shape[1] * pixels.pixel_aspect / len(values)


def _square_pixels(values: np.ndarray, pixels: Pixels, max_side: float = np.inf) -> np.ndarray:
    """Stretches an anamorphic plate, and shrinks what is larger than `max_side`."""
    sides = len(values), values.shape[1] * pixels.pixel_aspect
    shape = tuple(max(1, round(side * min(1, max_side / max(sides)))) for side in sides)
    if shape == values.shape[:2]:
        return values
    linear = area_resize(values, *shape)[..., : values.shape[2]]
    return linear if pixels.is_hdr else quantize(linear, values.dtype)


def _as_image(source: Any) -> np.ndarray:
    array = np.asarray(source)
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise UsageError(
            "A photo is a path, or an array of shape [H, W] or [H, W, 1 to 4], not "
            f"{type(source).__name__} of shape {list(array.shape)}. "
            "Put the channels last, and give several photos to estimate_batch."
        )
    return np.atleast_3d(array)


def _srgb_integers(array: np.ndarray) -> np.ndarray:
    if array.dtype in (np.uint8, np.uint16):
        return array.copy()  # The caller may reuse its buffer for the next frame.
    # Resampling overshoots a little. Beyond that, floats could be 0 to 255 or linear radiance.
    if array.dtype.kind in "fV" and array.min() >= -0.25 and array.max() <= 1.25:
        return np.rint(array.astype(np.float32).clip(0, 1) * 65535).astype(np.uint16)
    raise UsageError(
        f"The array is {array.dtype}, and a photo is sRGB as uint8, uint16 or finite floats from "
        "0 to 1. Convert it, or give linear radiance as everlight_jax.Photo.from_linear(array)."
    )
