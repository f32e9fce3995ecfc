"""The two forms that pixels are kept in, and the way to them from a file's own encoding.

Integers are sRGB with straight alpha. Floats are linear Rec.709, premultiplied.
"""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from everlight_jax.io.encodings import Encoding, srgb

# Temporaries of a whole 16K image would take several times its own memory.
STRIP_PIXELS = 1 << 18


def strips(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, STRIP_PIXELS // max(columns, 1))
    return (slice(top, min(top + step, rows)) for top in range(0, rows, step))


def linearize(values: np.ndarray) -> np.ndarray:
    """An image, or any part of one, as linear premultiplied float32."""
    if values.dtype.kind == "f":
        return values
    white = np.iinfo(values.dtype).max
    linear = np.empty(values.shape, np.float32)
    for strip in strips(len(values), values[:1].size // 3):  # `take` widens its indices to 64 bits.
        _srgb_table(white).take(values[strip], mode="clip", out=linear[strip])
        if values.shape[-1] == 4:
            linear[strip, ..., 3] = 1
            linear[strip] *= values[strip, ..., 3:] / np.float32(white)
    return linear


def quantize(linear: np.ndarray, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """The inverse of `linearize`. Values above one are clipped."""
    white = np.iinfo(np.dtype(dtype).name).max
    alpha = linear[..., 3:]
    colour = linear[..., :3] / np.maximum(alpha, 1e-6) if alpha.size else linear
    levels = (colour.clip(0, 1) * 65535 + 0.5).astype(np.uint16)
    values = _inverse_table(white)[levels].astype(dtype)
    if not alpha.size:
        return values
    return np.dstack([values, np.rint(alpha.clip(0, 1) * white).astype(dtype)])


def as_color(values: np.ndarray) -> np.ndarray:
    """Grey becomes RGB, and an alpha channel that hides nothing is dropped."""
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.shape[2] in (2, 4) and np.all(values[..., -1] == _white(values.dtype)):
        values = values[..., :-1]
    if values.shape[2] < 3:
        return values[..., [0, 0, 0, 1][: values.shape[2] + 2]]
    return values


def convert(values: np.ndarray, encoding: Encoding, is_premultiplied: bool = False) -> np.ndarray:
    """From a file's `[H, W, 1 to 4]`, which may be overwritten. All but HDR ends as integers."""
    values = as_color(values)
    is_float, is_opaque = values.dtype.kind == "f", values.shape[2] == 3
    if encoding.equals(None if is_float else srgb) and (is_opaque or is_premultiplied == is_float):
        return values
    dtype = np.dtype(np.float32) if encoding.is_hdr else values.dtype
    if is_float and encoding.curve and not encoding.is_hdr and _ends_at_white(values, encoding):
        dtype = np.dtype(np.uint16)  # An ordinary photo, though saved as floats.
    is_reusable = dtype == values.dtype and values.flags.writeable
    result = values if is_reusable else np.empty(values.shape, dtype)
    for strip in strips(*values.shape[:2]):
        linear = _to_linear(values[strip], encoding, is_premultiplied)
        result[strip] = linear if dtype.kind == "f" else quantize(linear, dtype)
    return result


def _ends_at_white(values: np.ndarray, encoding: Encoding) -> bool:
    brightest = np.full((1, 1, 3), values[..., :3].max())
    return _to_linear(brightest, encoding, False).max() <= 1.001


def _to_linear(values: np.ndarray, encoding: Encoding, is_premultiplied: bool) -> np.ndarray:
    codes = values / np.float32(_white(values.dtype))
    colour, alpha = codes[..., :3], codes[..., 3:]
    if encoding.curve:
        if alpha.size and is_premultiplied:  # It was the codes that were multiplied.
            colour, is_premultiplied = colour / np.where(alpha > 0, alpha, 1), False
        with np.errstate(over="ignore"):
            colour = np.minimum(encoding.curve(colour), 1e30)
    if encoding.matrix is not None:
        colour = colour @ encoding.matrix.T
    colour = np.maximum(colour, 0)
    if not alpha.size:
        return colour
    return np.dstack([colour if is_premultiplied else colour * alpha, alpha])


@functools.cache
def _srgb_table(white: int) -> np.ndarray:
    """In NumPy, so that reading a file neither waits for a compiler nor touches an accelerator."""
    return srgb(np.arange(white + 1) / white).astype(np.float32)


@functools.cache
def _inverse_table(white: int) -> np.ndarray:
    """The nearest code to each of 65,536 linear levels."""
    codes = np.interp(np.arange(65536) / 65535, _srgb_table(white), np.arange(white + 1))
    return np.rint(codes).astype(np.min_scalar_type(white))


def _white(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max
