"""Resizing and turning images in NumPy: JAX would copy each, and compile anew for its size."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from everlight_jax.io.colors import linearize, strips

# Rows and columns are made this many at a time, each group by one small matrix product. Such
# products stay in the cache, and are too small for BLAS to start threads.
_ROWS, _COLUMNS = 16, 8
_MAX_STRIP_PIXELS = 1 << 20
Reading = Callable[[np.ndarray], Any]


def area_resize(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Linear premultiplied RGBA. It averages light, not codes, and makes no linear copy."""
    if values.strides[0] < 0 or values.strides[1] < 0:
        flips = tuple(axis for axis in (0, 1) if values.strides[axis] < 0)
        return np.flip(area_resize(np.flip(values, flips), rows, columns), flips)
    # A turned photo is a view of the decoder's memory, which is read fastest in its own order.
    if values.strides[0] < values.strides[1]:
        return area_resize(values.transpose(1, 0, 2), columns, rows).transpose(1, 0, 2)
    return _averaged(values, rows, columns, linearize, on_sphere=False)


def resize_sphere(values: np.ndarray, height: int, read: Reading = linearize) -> np.ndarray:
    """A map as linear RGB, averaged by solid angle, as `geometry.resize.resize_map` does.

    `read` turns a strip of `values` into what is averaged, so that no whole copy is made.
    """
    return np.ascontiguousarray(_averaged(values, height, 2 * height, read, True)[..., :3])


def levelled(values: np.ndarray, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """The level map, as linear RGB, from one whose camera had this pitch and roll."""
    rows, columns, _ = values.shape
    pitch, roll = np.radians([pitch_deg, roll_deg])
    ahead = np.array([0, np.sin(pitch), -np.cos(pitch)])
    side, above = np.array([1, 0, 0]), np.array([0, np.cos(pitch), np.sin(pitch)])
    right = np.cos(roll) * side - np.sin(roll) * above
    axes = np.array([right, np.cross(right, ahead), ahead], np.float32)
    # With one sample to a texel, a small sun's flux would depend on where it falls.
    fine = 3 if values.dtype.kind == "f" else 1
    phi = ((np.arange(columns * fine) + 0.5) * np.pi / (rows * fine)).astype(np.float32)
    around = np.stack([-np.sin(phi), 0 * phi, np.cos(phi)]).T @ axes.T
    result = np.empty((rows, columns, 3), np.float32)
    for strip in strips(rows, columns * fine**2):
        down = phi[strip.start * fine : strip.stop * fine, None]
        x, y, z = (np.sin(down) * around[:, k] + np.cos(down) * axes[k, 1] for k in range(3))
        row, column = np.arctan2(np.hypot(x, z), y), np.arctan2(x, z) + np.pi
        samples = _bilinear(values, row * (rows / np.pi) - 0.5, column * (rows / np.pi) - 0.5)
        result[strip] = samples.reshape(-1, fine, columns, fine, 3).mean(axis=(1, 3))
    return result


def _bilinear(values: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    top, left = np.floor(row), np.floor(column)
    down, across = (row - top)[..., None], (column - left)[..., None]
    rows = [(top.astype(int) + step).clip(0, len(values) - 1) for step in (0, 1)]
    columns = [(left.astype(int) + step) % values.shape[1] for step in (0, 1)]
    (a, b), (c, d) = ([linearize(values[y, x])[..., :3] for x in columns] for y in rows)
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return upper + (lower - upper) * down


def _averaged(
    values: np.ndarray, rows: int, columns: int, read: Reading, on_sphere: bool
) -> np.ndarray:
    height, width, channels = values.shape
    group = max(1, min(_ROWS, _MAX_STRIP_PIXELS * rows // (height * width)))
    tops, downs = _bands(height, rows, group, on_sphere)
    lefts, across = _bands(width, columns, _COLUMNS, False)
    across = np.kron(across.swapaxes(1, 2), np.eye(channels, 4, dtype=np.float32))
    result = np.empty((len(tops), group, len(lefts), _COLUMNS * 4), np.float32)
    for strip, top, down in zip(result, tops, downs, strict=True):
        linear = np.asarray(read(values[top : top + down.shape[1]])).reshape(down.shape[1], -1)
        blocks = sliding_window_view(linear, across.shape[1], axis=1)[:, lefts * channels]
        np.matmul(down @ blocks.swapaxes(0, 1), across, out=strip.swapaxes(0, 1))
        if channels == 3:
            strip[..., 3::4] = 1
    return result.reshape(len(tops) * group, -1, 4)[:rows, :columns]


@functools.lru_cache(maxsize=16)
def _bands(source: int, target: int, size: int, on_sphere: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each group of `size` outputs, the first input that it reads, and its weights."""
    edges = np.arange(0, target, size)[:, None] + np.arange(size + 1)
    edges = np.minimum(edges, target) * source / target
    length = int((np.ceil(edges[:, -1]) - np.floor(edges[:, 0])).max())
    taps = np.minimum(edges[:, :1].astype(int), source - length) + np.arange(length)
    upper = np.minimum(edges[:, 1:, None], taps[:, None] + 1)
    lower = np.maximum(edges[:, :-1, None], taps[:, None])
    if on_sphere:
        lower, upper = (-np.cos(bound * np.pi / source) for bound in (lower, upper))
    overlaps = np.maximum(upper - lower, 0)
    weights = overlaps / np.maximum(overlaps.sum(axis=-1, keepdims=True), 1e-30)
    return taps[:, 0], weights.astype(np.float32)
