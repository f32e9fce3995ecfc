"""Getting a photo onto a device as the squares that the pipeline reads.

Every photo becomes the same squares, so that no size or shape compiles the networks anew. An
accelerator is sent the 8-bit codes once, on a canvas of a standard size, and does the rest.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from everlight_jax.geometry.resize import apply_separable
from everlight_jax.io.colors import linearize
from everlight_jax.io.photos import Photo
from everlight_jax.runtime.compiling import Program
from everlight_jax.runtime.options import DEFAULT_WIDTH

# The side of the square that the predictor reads, and the height of the usual map.
SQUARE = DEFAULT_WIDTH // 2
# The map's texels are filled from a finer one. From SQUARE, a busy photo is 3% off at the median.
DETAIL = 2 * SQUARE
SMALLEST_CANVAS = 640
CANVAS_STEP = 256


class Upload:
    """One photo on its way to one device."""

    def __init__(self, photo: Photo, device: Any) -> None:
        self._photo, self._device, self._canvas = photo, device, None
        rows, columns, channels = photo.values.shape
        if photo.values.dtype == np.uint8 and is_accelerator(device):
            canvas = np.zeros((_canvas_side(rows), _canvas_side(columns), channels), np.uint8)
            canvas[:rows, :columns] = photo.values
            self._canvas = jax.device_put(canvas, device)

    def square(self, side: int) -> Float[Array, "side side 4"]:
        """The whole frame, linear and premultiplied."""
        if self._canvas is None:
            return jax.device_put(self._resized(side), self._device)
        return _unpack(
            self._device, side, self._canvas, np.array(self._photo.values.shape[:2], np.int32)
        )

    def _resized(self, side: int) -> np.ndarray:
        """A large photo is gone through once, for both of the usual squares."""
        if side == SQUARE and max(self._photo.shape) > DETAIL:
            rows = self._detail[::2] + self._detail[1::2]
            return (rows[:, ::2] + rows[:, 1::2]) / 4
        return self._detail if side == DETAIL else self._photo.resized(side, side)

    @functools.cached_property
    def _detail(self) -> np.ndarray:
        return self._photo.resized(DETAIL, DETAIL)


def is_accelerator(device: Any) -> bool:
    """If the device is the host, NumPy resizes a photo sooner, and compiles nothing."""
    return device.platform != "cpu"


def _canvas_side(pixels: int) -> int:
    if pixels <= SMALLEST_CANVAS:
        return SMALLEST_CANVAS
    return math.ceil(pixels / CANVAS_STEP) * CANVAS_STEP


@Program
def _unpack(side: int, canvas: UInt8[Array, "h w C"], size: Int[Array, "2"]) -> Array:
    """What `Photo.resized` gives, for the photo of this `size` in the canvas's corner."""
    table = linearize(np.arange(256, dtype=np.uint8)[:, None])[:, 0]
    linear = jnp.take(table, canvas[..., :3], mode="clip")
    if canvas.shape[2] == 4:
        alpha = canvas[..., 3:] / np.float32(255)
        linear = jnp.concatenate([linear * alpha, alpha], axis=-1)

    def overlaps(axis: int) -> Array:
        # In whole numbers, as float32 would misplace the edges of a large photo's pixels.
        start, pixel = jnp.arange(side)[:, None] * size[axis], jnp.arange(canvas.shape[axis]) * side
        length = jnp.minimum(start + size[axis], pixel + side) - jnp.maximum(start, pixel)
        return jnp.maximum(length, 0) / size[axis]

    square = apply_separable(linear, overlaps(0), overlaps(1))
    return jnp.pad(square, ((0, 0), (0, 0), (0, 4 - canvas.shape[2])), constant_values=1)
