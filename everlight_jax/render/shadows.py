"""Rays and soft shadows among equal spheres that rest on the plane y = 0.

Points and directions have their three axes first, `[3, ...]`. The processor then
works through long contiguous rows, which is several times faster than through triples.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from everlight_jax.geometry.sphere import EXACT
from everlight_jax.render.sources import Sources


class Spheres(NamedTuple):
    centres: Float[np.ndarray, "n 3"]
    radius: float


def dot(a: Float[Array, "3 *b"] | np.ndarray, b: Float[Array, "3 *b"] | np.ndarray) -> Array:
    return jnp.asarray(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


def visibility(
    spheres: Spheres, point: Array, direction: Array, spread: ArrayLike, footprint: ArrayLike
) -> Array:
    """The share of a light that the spheres let through.

    `spread` is the light's standard deviation in radians and `footprint` the point's in scene
    units, which anti-aliases a shadow's edge.
    """
    # Only the sphere that the ray passes nearest counts, which leaves one penumbra to work out.
    nearest, distance = jnp.inf, 0.0
    for centre in spheres.centres:
        along, squared_miss = _approach(centre, point, direction)
        nearer = (along > 0) & (squared_miss < nearest)
        nearest, distance = (
            jnp.where(nearer, squared_miss, nearest),
            jnp.where(nearer, along, distance),
        )
    # A smoothstep from −w to w has the deviation w / √5. Taken over the square of the miss, it
    # keeps the shadow's area, as a blur does.
    sharpness = jax.lax.rsqrt(20 * ((spread * distance) ** 2 + jnp.square(footprint)))
    step = jnp.clip(0.5 + (nearest - spheres.radius**2) / (2 * spheres.radius) * sharpness, 0, 1)
    return step * step * (3 - 2 * step)


def sharp_light(
    spheres: Spheres,
    sources: Sources,
    point: Float[Array, "3 *b"],
    footprint: ArrayLike,
    response: Callable[[Array], Array],
) -> Float[Array, "*b 3"]:
    """Radiance due to the sharp lights. `response(direction)` is BRDF × cosine."""

    def shade(slot: Array, lit: Array) -> Array:
        direction, spread = sources.direction[slot], sources.spread[slot]
        visible = visibility(spheres, point, direction, spread, footprint)
        return lit.at[slot].set(response(direction) * visible)

    def shade_all() -> Array:
        # Adding up colour in the loop would make XLA work each shadow out once for each channel.
        lit = jnp.zeros((len(sources.flux), *point.shape[1:]))
        lit = jax.lax.fori_loop(0, sources.used, shade, lit)
        return jnp.moveaxis(jnp.tensordot(sources.flux.T, lit, 1, precision=EXACT), 0, -1)

    return jax.lax.cond(sources.used > 0, shade_all, lambda: jnp.zeros((*point.shape[1:], 3)))


def lambert(normal: Array, direction: Array) -> Array:
    """BRDF × cosine of a white diffuse surface."""
    return jnp.maximum(dot(normal, direction), 0) / jnp.pi


def trace(
    spheres: Spheres, origin: Array, direction: Array
) -> tuple[Float[Array, "*b"], Int[Array, "*b"]]:
    """The distance to the first hit, or infinity, and the sphere's index, or −1 for the plane."""
    distance = jnp.where(direction[1] < 0, -origin[1] / direction[1], jnp.inf)
    which = jnp.full(distance.shape, -1)
    for index, centre in enumerate(spheres.centres):
        along, squared_miss = _approach(centre, origin, direction)
        depth = spheres.radius**2 - squared_miss
        entry = along - jnp.sqrt(jnp.maximum(depth, 0))
        nearer = (along > 0) & (depth > 0) & (entry < distance)
        distance, which = jnp.where(nearer, entry, distance), jnp.where(nearer, index, which)
    return distance, which


def _approach(centre: np.ndarray, origin: Array, direction: Array) -> tuple[Array, Array]:
    """How far along a ray it comes nearest to `centre`, and the square of that gap."""
    centre_depth, origin_depth = dot(centre, direction), dot(origin, direction)
    x, y, z = (
        (centre[axis] - centre_depth * direction[axis])
        - (origin[axis] - origin_depth * direction[axis])
        for axis in range(3)
    )
    return centre_depth - origin_depth, x * x + y * y + z * z
