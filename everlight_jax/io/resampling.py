"""Resizing photos by area, in NumPy: JAX would compile anew for each photo's size."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from everlight_jax.io.colors import linearize

# Rows and columns are made this many at a time, each group by one small matrix product. Such
# products stay in the cache, and are too small for BLAS to start threads.
_ROWS, _COLUMNS = 16, 8


def area_resize(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Linear premultiplied RGBA. It averages light, not codes, and makes no linear copy."""
    if values.strides[0] < 0 or values.strides[1] < 0:
        flips = tuple(axis for axis in (0, 1) if values.strides[axis] < 0)
        return np.flip(area_resize(np.flip(values, flips), rows, columns), flips)
    # A turned photo is a view of the decoder's memory, which is read fastest in its own order.
    if values.strides[0] < values.strides[1]:
        return area_resize(values.transpose(1, 0, 2), columns, rows).transpose(1, 0, 2)

    height, width, channels = values.shape
    (tops, downs), (lefts, across) = _bands(height, rows, _ROWS), _bands(width, columns, _COLUMNS)
    across = np.kron(across.swapaxes(1, 2), np.eye(channels, 4, dtype=np.float32))
    result = np.empty((len(tops), _ROWS, len(lefts), _COLUMNS * 4), np.float32)
    for strip, top, down in zip(result, tops, downs, strict=True):
        linear = linearize(values[top : top + down.shape[1]]).reshape(down.shape[1], -1)
        blocks = sliding_window_view(linear, across.shape[1], axis=1)[:, lefts * channels]
        np.matmul(down @ blocks.swapaxes(0, 1), across, out=strip.swapaxes(0, 1))
        if channels == 3:
            strip[..., 3::4] = 1
    return result.reshape(len(tops) * _ROWS, -1, 4)[:rows, :columns]


@functools.lru_cache(maxsize=16)
def _bands(source: int, target: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each group of `size` outputs, the first input that it reads, and its weights."""
    edges = np.arange(0, target, size)[:, None] + np.arange(size + 1)
    edges = np.minimum(edges, target) * source / target
    length = int((np.ceil(edges[:, -1]) - np.floor(edges[:, 0])).max())
    taps = np.minimum(edges[:, :1].astype(int), source - length) + np.arange(length)
    upper = np.minimum(edges[:, 1:, None], taps[:, None] + 1)
    overlaps = upper - np.maximum(edges[:, :-1, None], taps[:, None])
    return taps[:, 0], (np.maximum(overlaps, 0) * target / source).astype(np.float32)
