"""The photo's own texture, continued around the sphere.

A generator that has seen few panoramas cannot invent rooms, so it may start from this echo and
draw a correction to it. Turning about the vertical keeps horizons level and walls upright, so the
photo is reflected to and fro in longitude. Above and below, its edges fade to their mean colour.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map, upsample_map

SQUEEZE = 0.75  # Fewer and wider reflections than would fit.
# In radians, how far texture carries past the top and the bottom. Ground is more alike than sky.
REACH = (0.14, 0.25)
BROAD_HEIGHT = 16  # Brightness as broad as this map's texels belongs to a light: it is not echoed.


class _Folds(NamedTuple):
    """The block of the photo that is reflected. Lengths are in units of the map's height."""

    top: Array  # The centres of its first and last rows.
    bottom: Array
    half_width: Array  # To the centre of its last column.
    wobble: Float[Array, "2 2"]

    def distances(self, height: int) -> tuple[Array, Array, Array]:
        """How far each row lies above and below the block, and each column beside it."""
        row = (jnp.arange(height) + 0.5) / height
        beside = jnp.maximum(jnp.abs(_azimuths(height)) - self.half_width, 0)
        return jnp.maximum(self.top - row, 0), jnp.maximum(row - self.bottom, 0), beside

    def reflect(self, image: Float[Array, "H W C"]) -> Float[Array, "H W C"]:
        height, half_width = len(image), self.half_width
        above, below, beside = self.distances(height)
        azimuth, progress = _azimuths(height), beside / jnp.maximum(1 - half_width, 1e-3)
        wobble = jnp.where(azimuth < 0, self.wobble[0, :, None], self.wobble[1, :, None])
        progress += 0.1 * jnp.tanh(wobble[0]) * jnp.sin(jnp.pi * progress)
        progress += 0.04 * jnp.tanh(wobble[1]) * jnp.sin(2 * jnp.pi * progress)
        # A whole number of folds brings both sides to the photo's centre at the seam.
        end = 2 * half_width * jnp.maximum(jnp.round(SQUEEZE / (2 * half_width)), 1)
        travel = jnp.abs(azimuth) - beside + progress * (end - half_width)
        column = _to_and_fro(half_width + jnp.sign(azimuth) * travel, 2 * half_width) - half_width
        image = _take(image, (column + 1) * height - 0.5, axis=1)

        # One ever more stretched reflection of each edge, which stops short of the photo's middle.
        strip = 0.25 * (self.bottom - self.top) + 1e-3
        row = jnp.clip((jnp.arange(height) + 0.5) / height, self.top, self.bottom)
        return _take(image, (row + strip * jnp.tanh((above - below) / strip)) * height - 0.5, 0)


def echo(
    image: Float[Array, "H W 3"],
    coverage: Float[Array, "H W 1"],
    wobble: Float[Array, "2 2"],
) -> Float[Array, "H W 3"]:
    """`image` is encoded radiance. `wobble`, of unit variance, moves the folds on either side."""
    height = len(image)
    mean = jnp.sum(image * coverage, axis=(0, 1)) / (coverage.sum() + 1e-6)
    photo = coverage * image + (1 - coverage) * mean
    folds = _Folds(*_largest_rectangle(coverage[..., 0]), wobble)
    image = folds.reflect(photo)

    above, below, beside = folds.distances(height)
    broad = resize_map(image, min(BROAD_HEIGHT, height))
    broad = upsample_map(broad - broad.mean(axis=1, keepdims=True), height)
    image -= broad * jnp.minimum(6 * beside, 0.65)[:, None]

    edges = _take(image.mean(axis=1, keepdims=True), jnp.array(folds[:2]) * height - 0.5, axis=0)
    fill = jnp.where((above > 0)[:, None, None], edges[0], edges[1])
    kept = jnp.exp(-(((above / REACH[0] + below / REACH[1]) * jnp.pi) ** 2))[:, None, None]
    return kept * image + (1 - kept) * fill


def _largest_rectangle(coverage: Float[Array, "H W"]) -> tuple[Array, Array, Array]:
    """The top, bottom and half-width of a covered block about the centre column."""
    height = len(coverage)
    halves = jnp.floor(coverage.reshape(height, 2, height).sum(axis=2).min(axis=1) + 0.01)
    # A row's texels narrow towards the poles, where a view of the floor covers whole rows.
    areas = jnp.sin(jnp.pi * (jnp.arange(height) + 0.5) / height)
    half_width = halves[jnp.argmax(halves * ((halves >= halves[:, None]) @ areas))]
    rows = halves >= half_width
    top, bottom = jnp.argmax(rows) + 0.5, height - 0.5 - jnp.argmax(rows[::-1])
    return top / height, bottom / height, jnp.maximum(half_width - 0.5, 0.5) / height


def _azimuths(height: int) -> Array:
    return (jnp.arange(2 * height) + 0.5) / height - 1


def _to_and_fro(position: Array, length: Array) -> Array:
    """Walks between zero and `length`."""
    return length - jnp.abs(position % (2 * length) - length)


def _take(image: Array, position: Array, axis: int) -> Array:
    lower = jnp.floor(position)
    share = (position - lower).reshape(-1, *[1] * (2 - axis))
    first, second = (jnp.take(image, jnp.int32(lower) + i, axis, mode="clip") for i in (0, 1))
    return first + share * (second - first)
