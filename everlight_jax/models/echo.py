"""The photo's own texture, continued around the sphere. Not in the paper.

A generator that has seen few panoramas cannot invent rooms, so it may start from this echo and
draw a correction to it. Turning about the vertical keeps horizons level and walls upright, so the
photo is reflected to and fro in longitude. Above and below, its edges fade to their mean colour.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map, upsample_map

SQUEEZE = 0.75  # Fewer and wider reflections than would fit.
# In radians, how far texture carries past the top and the bottom. Ground is more alike than sky.
REACH = (0.14, 0.25)
BROAD_HEIGHT = 16  # Brightness as broad as this map's texels belongs to a light: it is not echoed.


def echo(
    image: Float[Array, "H W 3"], coverage: Float[Array, "H W 1"], wobble: Float[Array, "2 2"]
) -> Float[Array, "H W 3"]:
    """`image` is encoded radiance. `wobble`, of unit variance, moves the folds on either side."""
    height = len(image)
    mean = jnp.sum(image * coverage, axis=(0, 1)) / (coverage.sum() + 1e-6)
    image = coverage * image + (1 - coverage) * mean
    top, bottom, half_width = _largest_rectangle(coverage[..., 0])

    azimuth = jnp.arange(2 * height) + 0.5 - height  # In texels, like the rest.
    # A whole number of folds brings both sides to the photo's centre at the seam.
    end = 2 * half_width * jnp.maximum(jnp.round(SQUEEZE * height / (2 * half_width)), 1)
    progress = jnp.clip((jnp.abs(azimuth) - half_width) / jnp.maximum(height - half_width, 1), 0, 1)
    first, second = jnp.tanh(jnp.where(azimuth < 0, wobble[0, :, None], wobble[1, :, None]))
    progress += 0.1 * first * jnp.sin(jnp.pi * progress)
    progress += 0.04 * second * jnp.sin(2 * jnp.pi * progress)
    travel = jnp.minimum(jnp.abs(azimuth), half_width) + progress * (end - half_width)
    column = _reflect(half_width + jnp.sign(azimuth) * travel, 2 * half_width) - half_width
    image = _take(image, column + height - 0.5, axis=1)

    row = jnp.arange(height)
    above, below = jnp.maximum(top - row, 0), jnp.maximum(row - bottom, 0)
    # One ever more stretched reflection of each edge, which stops short of the photo's subject.
    strip = 0.25 * (bottom - top) + 0.5
    source = jnp.clip(row, top, bottom) + strip * jnp.tanh((above - below) / strip)
    image = _take(image, source, axis=0)

    broad = resize_map(image, min(BROAD_HEIGHT, height))
    broad = upsample_map(broad - broad.mean(axis=1, keepdims=True), height)
    image -= broad * jnp.minimum(5 * progress, 0.65)[:, None]

    row_means = image.mean(axis=1)
    fill = jnp.where((above > 0)[:, None], *(row_means[jnp.int32(each)] for each in (top, bottom)))
    kept = jnp.exp(-(((above / REACH[0] + below / REACH[1]) * jnp.pi / height) ** 2))[:, None, None]
    return kept * image + (1 - kept) * fill[:, None]


def _largest_rectangle(coverage: Float[Array, "H W"]) -> tuple[Array, Array, Array]:
    """The first row, last row and half-width of a covered block about the centre column."""
    height = len(coverage)
    halves = jnp.floor(coverage.reshape(height, 2, height).sum(axis=2).min(axis=1) + 0.01)
    # A row's texels narrow towards the poles, where a view of the floor covers whole rows.
    areas = jnp.sin(jnp.pi * (jnp.arange(height) + 0.5) / height)
    half_width = halves[jnp.argmax(halves * ((halves >= halves[:, None]) @ areas))]
    rows = halves >= half_width
    top, bottom = jnp.argmax(rows), height - 1 - jnp.argmax(rows[::-1])
    return top, bottom, jnp.maximum(half_width - 0.5, 0.5)


def _reflect(position: Array, length: Array) -> Array:
    """Walks to and fro between zero and `length`."""
    return length - jnp.abs(position % (2 * length) - length)


def _take(image: Array, position: Array, axis: int) -> Array:
    lower = jnp.floor(position)
    share = (position - lower).reshape(-1, *[1] * (2 - axis))
    first, second = (jnp.take(image, jnp.int32(lower) + i, axis, mode="clip") for i in (0, 1))
    return first + share * (second - first)
