"""How a file's numbers stand for light: a transfer curve, then a matrix to Rec.709."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import OpenImageIO

from everlight_jax.io import primaries
from everlight_jax.io.primaries import rec709_from

oiio: Any = OpenImageIO
Curve = Callable[[np.ndarray], np.ndarray]  # From `[..., 3]` codes, 0 to 1, to linear values.

# Diffuse white, which becomes 1, as ITU-R BT.2408 places it.
PQ_WHITE_NITS, HLG_WHITE_SIGNAL = 203, 0.75
PQ, HLG, UNSPECIFIED = 16, 18, 2
# Built in, so that a studio's own $OCIO does not change how a file is read.
OCIO_CONFIG = "ocio://studio-config-latest"


class UnreadableError(Exception):
    """The file says what it holds, and that cannot be read right. The message has the cause."""


class Encoding(NamedTuple):
    curve: Curve | None = None  # None if the values are linear.
    matrix: np.ndarray | None = None  # None for Rec.709.
    is_hdr: bool = False  # Whether codes up to 1 reach beyond diffuse white.

    @classmethod
    def of(cls, curve: Curve | None, matrix: np.ndarray | None, is_hdr: bool = False) -> "Encoding":
        """Takes what differs from Rec.709 by a file's rounding alone for Rec.709."""
        is_same = matrix is None or np.allclose(matrix, np.eye(3), 0, 2e-3)
        return cls(curve, None if is_same else matrix, is_hdr)

    def equals(self, curve: Curve | None) -> bool:
        """Whether it is that curve in Rec.709."""
        return self.matrix is None and self.curve is curve


def srgb(codes: np.ndarray) -> np.ndarray:
    return np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4)


def power(exponent: float) -> Curve | None:
    return None if abs(exponent - 1) < 1e-3 else lambda codes: codes**exponent


def _bt709(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0.081, codes / 4.5, ((codes + 0.099) / 1.099) ** (1 / 0.45))


def _pq(codes: np.ndarray) -> np.ndarray:
    root = np.minimum(codes, 1) ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return ratio ** (8192 / 1305) * 10_000 / PQ_WHITE_NITS


def _hlg(codes: np.ndarray) -> np.ndarray:
    """The scene's light: the contrast that a display would add lights nothing."""

    def scene(signal: Any) -> np.ndarray:
        upper = (np.exp((np.minimum(signal, 1.1) - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper)

    return scene(codes) / float(scene(HLG_WHITE_SIGNAL))


SRGB, LINEAR = Encoding(srgb), Encoding()
ADOBE_RGB = Encoding(power(563 / 256), rec709_from(primaries.ADOBE_RGB))
# By their numbers in ITU-T H.273.
_CURVES = {4: power(2.2), 5: power(2.8), 8: None, PQ: _pq, HLG: _hlg}
_CURVES |= dict.fromkeys((0, UNSPECIFIED, 13), srgb) | dict.fromkeys((1, 6, 14, 15), _bt709)


def from_cicp(gamut: int, transfer: int, is_full_range: bool = True) -> Encoding:
    """From the code points of ITU-T H.273, which PNG, AVIF, HEIF and JPEG XL hold."""
    if gamut not in primaries.CODED or transfer not in _CURVES:
        raise UnreadableError(f"its colour codes (CICP {gamut}/{transfer}) are not supported")
    curve = _CURVES[transfer]

    def expanded(codes: np.ndarray) -> np.ndarray:
        codes = np.maximum(codes * 255 - 16, 0) / 219
        return curve(codes) if curve else codes

    matrix = rec709_from(primaries.CODED[gamut])
    return Encoding.of(curve if is_full_range else expanded, matrix, transfer in (PQ, HLG))


def from_png(info: Mapping[Any, Any]) -> Encoding:
    """From the chunks `sRGB`, `gAMA` and `cHRM`, as Pillow gives them."""
    if "srgb" in info:
        return SRGB
    gamma, points = info.get("gamma"), info.get("chromaticity")
    # Programs write 1 / 2.2 to mean sRGB.
    curve = power(1 / gamma) if gamma and abs(gamma * 2.2 - 1) > 0.02 else srgb
    return from_chromaticities(points and (*points[2:], *points[:2]), curve)


def from_chromaticities(points: Sequence[float] | None, curve: Curve | None = None) -> Encoding:
    """Points that span no colours, such as the zeros that some programs write, say nothing."""
    if points is None or not primaries.are_sound(points):
        return Encoding(curve)
    return Encoding.of(curve, rec709_from(points))


def from_interop_id(name: str) -> Encoding | None:
    """From an EXR's `colorInteropID`. None if OpenColorIO does not know it."""
    if name in ("lin_rec709_scene", "data"):
        return LINEAR
    if name.startswith(("pq_", "hlg_")):  # OpenColorIO puts their white at 100 cd/m².
        return from_cicp(12 if "p3" in name else 9, PQ if name.startswith("pq_") else HLG)
    if (probed := _through_ocio(name, np.stack([np.eye(3), np.eye(3) / 4]))) is None:
        return None
    if np.allclose(probed[0], 4 * probed[1], atol=1e-4):
        return Encoding.of(None, probed[0].T)
    curve: Any = functools.partial(_through_ocio, name)
    return Encoding(curve)


def _through_ocio(name: str, values: np.ndarray) -> np.ndarray | None:
    image = oiio.ImageBuf(np.ascontiguousarray(values, np.float32))
    result = oiio.ImageBufAlgo.colorconvert(
        image, name, "lin_rec709_scene", colorconfig=OCIO_CONFIG
    )
    return None if result.geterror() else result.get_pixels()
