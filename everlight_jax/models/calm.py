"""Keeping the generator's textures and dropping its blemishes. Not in the paper.

From few panoramas it learns grass, leaves and clouds, but for rooms only stray lines and blots.
The first go all the way round and the second stand alone. So whatever is much busier than is usual
at its latitude is painted over, from the texels around it.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map, upsample_map

MARK_HEIGHT = 64  # Marks are found and painted over at this resolution.
USUAL_HEIGHT = 8  # What is usual changes this slowly with latitude.
TOLERANCE = 2.2  # A mark's finest detail is this many times as strong as usual.


def calm(
    correction: Float[Array, "H W 3"], coverage: Float[Array, "H W 1"]
) -> Float[Array, "H W 3"]:
    """What the photo covers is painted over too: no loss sees it, and its edge would show."""
    height, rows = len(correction), min(MARK_HEIGHT, len(correction) // 2)
    small = resize_map(correction, rows)
    # Softened, since a faint pattern of the generator's blocks lies over everything.
    fine = _soften(correction) - upsample_map(small, height)
    energy = jnp.log(_soften(resize_map(jnp.mean(fine**2, axis=-1, keepdims=True), rows)) + 1e-6)
    # A mean of logarithms, which a few strong texels hardly move.
    usual = resize_map(energy, min(USUAL_HEIGHT, rows))
    usual = upsample_map(jnp.broadcast_to(usual.mean(axis=1, keepdims=True), usual.shape), rows)
    kept = 1 / (1 + (jnp.exp(energy - usual) / TOLERANCE**2) ** 3)
    kept *= jnp.maximum(1 - 8 * _soften(resize_map(coverage, rows)), 0)
    painted, kept = (upsample_map(each, height) for each in (_paint(small, kept), kept))
    return kept * correction + (1 - kept) * painted


def _paint(image: Array, weight: Array) -> Array:
    """A smooth map from the texels that have weight."""
    if len(image) <= 4 or len(image) % 2:
        return image
    coarse_weight = resize_map(weight, len(image) // 2) + 1e-9
    coarse = resize_map(image * weight, len(image) // 2) / coarse_weight
    trust = coarse_weight**2
    coarse = trust * coarse + (1 - trust) * _paint(coarse, coarse_weight)
    return upsample_map(_soften(coarse), len(image))


def _soften(image: Array) -> Array:
    image = 0.5 * image + 0.25 * (jnp.roll(image, 1, axis=1) + jnp.roll(image, -1, axis=1))
    tall = jnp.concatenate([image[:1], image, image[-1:]])
    return 0.5 * image + 0.25 * (tall[:-2] + tall[2:])
