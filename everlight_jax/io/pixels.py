"""What every decoder returns."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from everlight_jax.io.exif import Exif

HALF_MAX = 65504.0


class Pixels(NamedTuple):
    """An upright image, kept as compact as its file had it."""

    # [H, W, 3 or 4]. Integers are sRGB with straight alpha; floats are linear and premultiplied.
    values: np.ndarray
    exif: Exif = Exif()
    gpano: Mapping[str, str] = {}  # A panorama's projection and pose, by their names in XMP.
    repaired: int = 0  # The number of values that were negative, NaN or infinite.
    pixel_aspect: float = 1  # A pixel's width over its height.

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def is_hdr(self) -> bool:
        return self.values.dtype.kind == "f"


def upright(values: np.ndarray, orientation: Any) -> np.ndarray:
    """A view, turned as EXIF's orientation says."""
    if orientation in (5, 6, 7, 8):
        values = values.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return values


def gpano_fields(xmp: Any) -> dict[str, str]:
    """Google's Photo Sphere properties, written as attributes or as elements."""
    text = xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)
    found = re.findall(r"""(?<!/)GPano:(\w+)\s*(?:=\s*["']|>)([^"'<]*)""", text)
    return {name: value.strip() for name, value in found}


def repair(rgb: np.ndarray) -> int:
    """Makes every value finite and not negative, in place, and counts those that it changed."""
    if rgb.min() >= 0 and rgb.max() < np.inf:
        return 0
    count = int(np.count_nonzero(~((rgb >= 0) & (rgb < np.inf))))
    if (overflowed := rgb == np.inf).any():
        brightest = rgb.max(initial=0, where=np.isfinite(rgb))
        # Infinity is a sun that overflowed a half float. Overflow never gives −∞, so in a file
        # with that too it is damage, which should not become the scene's main light.
        rgb[overflowed] = brightest if (rgb == -np.inf).any() else max(brightest, HALF_MAX)
    np.maximum(rgb, 0, out=rgb)
    rows, columns, channels = np.nonzero(np.isnan(rgb))
    height, width, _ = rgb.shape
    around = np.stack(
        [
            rgb[np.clip(rows + down, 0, height - 1), (columns + across) % width, channels]
            for down, across in ((-1, 0), (1, 0), (0, -1), (0, 1))
        ]
    )
    known = np.maximum(np.isfinite(around).sum(axis=0), 1)
    rgb[rows, columns, channels] = np.nansum(around / known, axis=0)
    return count
